// The rules about the state of the GPUs that a job would get, for either vendor.
#pragma once

#include "rankwire/model/rules.hpp"
#include "topology/visible_gpus.hpp"

namespace rw::tool::checks {

/// When a GPU counts as being in use by someone else.
struct BusyRules {
  std::uint64_t used_bytes = std::uint64_t{2} << 30;
  std::vector<std::string> allowed_processes = {"gpuagent",      "rocm-smi-daemon", "amd-smi",
                                                "dcgm-exporter", "nv-hostengine",   "nvidia-cuda-mps-server"};

  /// A process without a name is neither allowed nor foreign: only the memory that it holds counts against it.
  bool is_foreign(const topology::gpus::GpuProcess& process) const;
};

/// The visible GPUs, each once; or all that can be read, if it cannot be told which are visible.
std::vector<int> gpus_of_job(const topology::Machine& machine, const topology::VisibleGpus& visible);

CheckResults check_health(const topology::Machine& machine, const topology::VisibleGpus& visible,
                          const BusyRules& busy);

}  // namespace rw::tool::checks
