// What the ranks tell each other of their GPUs, before any of them is tried.
#pragma once

#include "comm/device/gpu_bootstrap.hpp"
#include "comm/device/tuning.hpp"
#include "gpu/backends/backend.hpp"

namespace rw::comm::device {

/// The GPU of the calling thread's context, or else that of the rank's place on its host.
Result<int> find_ordinal(const Communicator& communicator, Duration driver_timeout);

/// It asks the driver, so call it with a timeout.
Result<plan::GpuRank> describe_gpu(const gpu::backends::Context& context, IndependentSends independent_sends);

/// Collective. NVML is asked about NVLink once on each host, and only where the answer can matter.
Result<plan::GpuInputs> gather_gpu_inputs(const GpuBootstrap& bootstrap, const plan::GpuRank& own,
                                          Duration driver_timeout);

TuningKey tuning_key(const plan::GpuPlan& plan, const gpu::backends::Context& context, int nccl_version);

}  // namespace rw::comm::device
