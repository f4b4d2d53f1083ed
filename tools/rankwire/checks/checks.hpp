// The rules of the info report. They read facts and touch nothing.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "rankwire/model/diagnosis.hpp"
#include "rankwire/model/rules.hpp"
#include "topology/visible_gpus.hpp"

namespace rw::tool::checks {

using topology::GpuState, topology::Machine, topology::MachineGpu, topology::VisibleGpus;
using topology::gpus::DriverState, topology::gpus::GpuHealth;
using topology::net::NetworkInterface, topology::net::RdmaPort;

/// When a GPU counts as being in use by someone else.
struct BusyRules {
  std::uint64_t used_bytes = std::uint64_t{2} << 30;
  std::vector<std::string> allowed_processes = {"gpuagent",      "rocm-smi-daemon", "amd-smi",
                                                "dcgm-exporter", "nv-hostengine",   "nvidia-cuda-mps-server"};
  bool expects_jobs = false;  ///< Then no use of a GPU is a fault.

  /// A process without a name is neither allowed nor foreign: only the memory that it holds counts against it.
  bool is_foreign(const topology::gpus::GpuProcess& process) const;
};

/// How strictly a command judges. preflight and smoke apply the same rules, each with its own policy.
struct Policy {
  std::set<Requirement> required = {};
  BusyRules busy = {};
  /// A node with less than these fails, and zero skips the check. Without them, a small amount draws advice.
  std::optional<double> min_locked_gib = {};
  std::optional<double> min_shm_gib = {};
  bool judges_idle_links = true;  ///< Not where the GPUs' PCIe links were also read under load.

  bool fails(Code code) const { return required.contains(spec_of(code).breaks); }
  Level level_of(Code code) const { return fails(code) ? Level::kFail : spec_of(code).level; }
};

struct Inspection {
  Policy policy = {};
  std::vector<Check> checks = {};
  std::vector<Finding> findings = {};

  /// Hosts of which a rule says the very same share one finding.
  void record(const std::string& host, Section section, const CheckResults& check_results);
  void add(Finding finding);
};

/// Applies the rules of the given sections to each node, and compares the nodes with each other.
Inspection inspect(const std::vector<Node>& nodes, const std::vector<Section>& sections, const Policy& policy = {});

// The sets of rules that inspect() applies.

CheckResults check_host(const Node& node, const Policy& policy);
/// The limits for which the policy states a minimum, and which check_host() therefore leaves out.
CheckResults check_minimums(const Node& node, const Policy& policy);

/// `is_renumbered`: the machine itself has other numbers for these GPUs, so no remedy may name them.
CheckResults check_machine(const Machine& machine, const VisibleGpus& visible, bool is_renumbered = false);

/// "GPU 3", or "GPUs 4,7".
std::string name_gpus(std::span<const int> gpus);

/// The visible GPUs, each once; or all that can be read, if it cannot be told which are visible.
std::vector<int> gpus_of_job(const Machine& machine, const VisibleGpus& visible);

CheckResults check_health(const Machine& machine, const VisibleGpus& visible, const BusyRules& busy);

/// `gpus` are those of the job.
CheckResults check_pcie(const Node& node, const std::vector<int>& gpus);

CheckResults check_rdma(const Node& node, bool has_other_nodes);

/// For each node.
std::vector<CheckResults> check_addresses(const std::vector<Node>& nodes);

}  // namespace rw::tool::checks
