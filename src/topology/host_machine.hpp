#pragma once

#include "topology/host.hpp"
#include "topology/machine.hpp"

namespace rw::topology {

/// Joins what NVML and the kernel say of a host. GPUs are numbered as nvidia-smi does, or AMD's in bus order. Where
/// neither NVML nor KFD lists any, they are those of the PCI bus, and nothing is known of their links.
Machine machine_of(const HostFacts& host);

/// Only the GPUs and the paths between them. The library can afford this, since it needs no hwloc.
Machine machine_of(const gpus::GpuFacts& facts);

}  // namespace rw::topology
