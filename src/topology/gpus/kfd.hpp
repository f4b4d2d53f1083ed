// AMD's GPUs and the links between them, as the kernel's compute driver (KFD) lists them. It needs no part of ROCm.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "topology/gpus/gpu_health.hpp"
#include "topology/system/system_root.hpp"

namespace rw::topology::gpus {

struct KfdLink {
  int to_node = 0;
  bool is_xgmi = false;            ///< Otherwise it is PCIe.
  std::optional<double> gbs = {};  ///< Nominal.
};

/// A GPU, or one partition of it. HIP takes each for a device.
struct KfdGpu {
  int node = 0;
  std::uint64_t id = 0;  ///< Names it in the list of processes.
  std::string bus_id = {};
  std::string architecture = {};  ///< Such as "gfx942".
  std::string uuid = {};          ///< As ROCR_VISIBLE_DEVICES spells it.
  std::optional<std::uint64_t> memory_bytes = {};
  std::vector<KfdLink> links = {};
};

/// In the order of their nodes, which is ROCm's. Those that the process's cgroup withholds cannot be read.
std::vector<KfdGpu> read_kfd_gpus(const system::SystemRoot& root);

/// From amdgpu's files in sysfs, some of which block for as long as the GPU does. It leaves the processes unnamed. All
/// but the processes are those of the whole GPU, even for a partition.
GpuHealth read_amd_health(const system::SystemRoot& root, const KfdGpu& gpu);

}  // namespace rw::topology::gpus
