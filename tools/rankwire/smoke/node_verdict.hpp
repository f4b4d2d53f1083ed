// Judges one node: by preflight's rules, more strictly, and by those that need a GPU under load or a stated
// expectation.
#pragma once

#include "rankwire/checks/checks.hpp"
#include "rankwire/model/rules.hpp"
#include "rankwire/smoke/command.hpp"
#include "rankwire/smoke/result.hpp"
#include "topology/system/kernel_log.hpp"

namespace rw::tool::smoke {

using topology::system::KernelMessage;
using KernelLog = std::vector<KernelMessage>;

/// The test of one GPU.
struct GpuTrial {
  std::string fault = {};     ///< Why it failed.
  std::string untested = {};  ///< Why some or all of the test could not run here.
  bool ran = false;
  std::vector<GpuHealth> under_load = {};
  std::optional<double> gemm_tflops = {};
  std::optional<double> copy_gbs = {};

  void fields(auto& archive) { archive(fault, untested, ran, under_load, gemm_tflops, copy_gbs); }
};

struct GpuEvidence {
  int gpu = 0;  ///< In the machine.
  GpuTrial trial = {};
  bool timed_out = false;
  double seconds = 0;
};

/// All that screening has seen of one node, before any of it is judged.
struct Evidence {
  Node node;
  Result<std::vector<GpuEvidence>> gpus = std::vector<GpuEvidence>();  ///< Those that a job would get, in its order.
  std::optional<AllReduceResult> all_reduce = {};
  std::optional<Result<KernelLog>> kernel_log = {};  ///< Empty if it was not asked for.
  std::vector<Tool> tools = {};
};

checks::BusyRules busy_rules_of(const SmokeConfig& config);

/// It reads the evidence and touches nothing.
NodeResult judge_node(Evidence evidence, const SmokeConfig& config);

/// One check result for each kind of event. A grave event fails if it is recent and warns if it is older. Other events
/// count only if they are recent.
CheckResults check_kernel_log(const KernelLog& log, double recent_seconds);

/// `list` is in NCCL_IB_HCA's grammar. Without one, the ports whose link is up are selected.
std::vector<PortResult> select_ports(const topology::HostFacts& host, const std::string& list);

CheckResults check_ports(const std::vector<PortResult>& ports, const std::string& list, std::optional<int> expected);

/// The rules about what came of testing the GPUs.
CheckResults check_trials(const NodeResult& node, const SmokeConfig& config);

}  // namespace rw::tool::smoke
