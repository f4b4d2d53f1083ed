#pragma once

#include "topology/gpus/gpu_facts.hpp"
#include "topology/gpus/gpu_health.hpp"

namespace rw::topology::gpus {

/// Blocks for as long as the driver does. It leaves the processes unnamed.
GpuHealth read_nvml_health(const vendor::Nvml& nvml, const NvmlGpu& gpu);

}  // namespace rw::topology::gpus
