// Turns the readers' records into a Machine. Nothing outside topology/ keeps those records.
#pragma once

#include "topology/gpus/gpu_facts.hpp"
#include "topology/gpus/kfd.hpp"
#include "topology/host.hpp"

namespace rw::topology {

struct AmdSurvey {
  std::vector<gpus::KfdGpu> gpus = {};
  std::vector<gpus::GpuHealth> health = {};  ///< Of each of them, unless the driver hung.
  std::string problem = {};                  ///< Set if it did.
};

/// Joins what the drivers and the kernel say of a host whose other facts, cards and network have been read. GPUs are
/// numbered as nvidia-smi does, or AMD's in bus order. Where neither NVML nor KFD lists any, they are those of the PCI
/// bus, and nothing is known of their links.
void fill_machine(HostFacts& host, const system::SystemRoot& root, const gpus::NvmlSurvey& nvml,
                  const AmdSurvey& amd = {});

/// Only the GPUs and the paths between them. The library can afford this, since it needs no hwloc.
Machine machine_of(const gpus::GpuFacts& facts);

/// Likewise only the NICs, and the network as this process can use it.
Machine live_network_machine();

}  // namespace rw::topology
