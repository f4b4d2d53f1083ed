// Everything that `rankwire topo` has learned, as plain data. Both of its reports are made from this.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rankwire/model/finding.hpp"
#include "rankwire/snapshot/snapshot.hpp"
#include "rankwire/topo/gpu_sets.hpp"

namespace rw::tool::topo {

/// A checked pattern, by copy and by kernel store, from one of the machine's GPUs to another or to itself.
struct ProbedPair {
  int from = 0;
  int to = 0;
  Outcome outcome = Outcome::kSkipped;
  std::string detail = {};  ///< Why it did not pass.
  std::optional<double> bandwidth_gbs = {};
  std::optional<double> latency_us = {};

  void fields(auto& field) {
    field("from", from)("to", to)("outcome", outcome)("detail", detail);
    field("measured_gbs", bandwidth_gbs)("measured_latency_us", latency_us);
  }
};

struct TopoProbe {
  Status start;  ///< Why CUDA could not be used.
  std::vector<ProbedPair> pairs;
};

struct Topo : snapshot::Snapshot {
  topology::CudaVariables variables = {};
  std::optional<TopoProbe> probe = {};
  std::optional<std::vector<int>> asked_gpus = {};
  std::optional<SetVerdict> all_reduce = {};  ///< On the GPUs that were asked about, or else on the visible ones.
  std::optional<Pick> pick = {};
  std::vector<Finding> findings = {};

  bool is_from_files() const { return !origin.formats.empty(); }
};

/// Takes the values of --gpus and --pick. Fails if the machine lacks the GPUs.
Status answer_questions(Topo& topo, const std::optional<std::string>& gpus, std::optional<int> pick);

/// A value for CUDA_VISIBLE_DEVICES: numbers, unless they would mean other GPUs to a job.
std::string select_gpus(const Topo& topo, const std::vector<int>& gpus);

/// What to run on the machine to test peer access between these GPUs.
std::string verifying_command(const Topo& topo, const std::vector<int>& gpus);

/// Empty if its GID table is not known.
std::optional<topology::net::GidChoice> gid_of(const Topo& topo, const MachineNic& nic);

/// The worst first.
std::vector<Finding> judge_topo(const Topo& topo);

/// A probe was asked for and there are GPUs to probe, but it tested none.
bool probe_could_not_run(const Topo& topo);

// These two start CUDA. They go through the library's public calls, as a job would.

/// CUDA's own word on which of the machine's GPUs it shows, and in what order.
Result<std::vector<int>> ask_cuda_for_gpus(const Machine& machine);

/// Tests each GPU on its own and then each ordered pair. `gpus` are the machine's, in CUDA's order.
std::vector<ProbedPair> probe_pairs(const std::vector<int>& gpus);

}  // namespace rw::tool::topo
