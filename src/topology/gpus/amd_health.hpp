#pragma once

#include "topology/gpus/gpu_health.hpp"
#include "topology/gpus/kfd.hpp"

namespace rw::topology::gpus {

/// From amdgpu's files in sysfs, some of which block for as long as the GPU does. It leaves the processes unnamed. All
/// but the processes are those of the whole GPU, even for a partition.
GpuHealth read_amd_health(const system::SystemRoot& root, const KfdGpu& gpu);

}  // namespace rw::topology::gpus
