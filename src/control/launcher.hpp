#pragma once

#include <optional>
#include <string>

#include "base/environment.hpp"
#include "base/status.hpp"

namespace rw {

/// What the program that started this process says about the job.
struct Launch {
  std::string launcher;
  int rank = 0;
  int size = 1;
  std::optional<int> local_rank;
  std::optional<int> local_size;
  std::string master_host;  ///< Empty if the launcher names no meeting point.
  int master_port = 0;
  int opener = 0;                  ///< A rank that is known to be on the master host.
  bool master_port_taken = false;  ///< torchrun's own store already listens there.
  std::string job_id;              ///< Tells this job from others on the host; empty if the launcher gives nothing.
};

/// Empty when no launcher started this process. Launchers nest and their variables are inherited, so every value
/// comes from the innermost: RANK and WORLD_SIZE (torchrun, `rankwire run`, a person), Open MPI, MPICH, srun.
Result<std::optional<Launch>> detect_launch(const Environment& environment);

/// Set when one process was started on each node, to start that node's ranks: by srun with one task a node, or with
/// NNODES and NODE_RANK. Its `rank` and `size` then count nodes.
Result<std::optional<Launch>> detect_node_launch(const Environment& environment);

/// Fills in the meeting point from MASTER_ADDR and MASTER_PORT, as detect_launch does for any launcher.
Status read_master(const Environment& environment, Launch& launch);

}  // namespace rw
