#pragma once

#include <optional>
#include <string>
#include <vector>

#include "util/settings.hpp"
#include "util/status.hpp"

namespace rw::bootstrap {

/// A batch system's job.
struct Allocation {
  std::string variable;
  std::string id;

  void fields(auto& archive) { archive(variable, id); }
};

std::vector<Allocation> read_allocations(const Environment& environment);

/// What the program that started this process says about the job.
struct Launch {
  std::string launcher;
  int rank = 0;
  int size = 1;
  std::optional<int> local_rank;
  std::optional<int> local_size;
  std::string master_host;  ///< Empty if the launcher names no bootstrap address.
  int master_port = 0;
  int server_rank = 0;             ///< A rank that is known to be on the master host.
  bool master_port_taken = false;  ///< torchrun's own store already listens there.
  bool has_several_hosts = false;  ///< Set where `local_size` cannot show it.
  std::string job_id;              ///< Tells this job from others; empty if the launcher gives nothing.
  bool job_id_is_given = false;    ///< By the user, in place of all that launchers say.
  /// A rank that was started by ssh has none, so two ranks are compared only by those that both have.
  std::vector<Allocation> allocations;
  std::string secret;  ///< The launcher's own key for this job, if it has one.
  bool is_in_slurm = false;
};

/// Holds the secret of `rankwire run`, after the job's id and a colon.
inline constexpr const char* kRunKeyVariable = "RANKWIRE_RUN_KEY";

/// Empty when no launcher started this process. Launchers nest and their variables are inherited, so every value
/// comes from the innermost: RANK and WORLD_SIZE (torchrun, `rankwire run`, a person), Open MPI, MPICH, Flux, jsrun,
/// PALS, srun, and last NNODES. A launcher that says too little is an error.
Result<std::optional<Launch>> detect_launch(const Environment& environment);

/// Set when one process was started on each node, to start that node's ranks: by srun with one task a node, or with
/// NNODES and NODE_RANK, or as a pod of either of Kubeflow's trainers. Its `rank` and `size` then count nodes.
Result<std::optional<Launch>> detect_node_launch(const Environment& environment);

/// Fills in the bootstrap address from MASTER_ADDR and MASTER_PORT, as detect_launch does for any launcher.
Status read_master(const Environment& environment, Launch& launch);

}  // namespace rw::bootstrap
