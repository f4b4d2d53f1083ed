// Whether preflight and bench measure device memory, and through what.
#pragma once

#include <vector>

#include "rankwire/checks/gpu_start.hpp"
#include "rankwire/devices/accelerator.hpp"
#include "rankwire/model/diagnosis.hpp"
#include "rankwire/model/perf_tests.hpp"

namespace rw::tool::devices {

/// Fails, with `purpose` in front, on a host with no usable NVIDIA GPU.
Status require_gpu(std::string_view purpose, Duration timeout);

/// Refuses a device or a backend that needs a GPU on a host with no usable one, before any rank starts.
Status check_device_exists(const Settings& settings, Backend backend);

/// What came of starting CUDA, or else HIP, in this process. An error blames `rank`.
Result<checks::GpuCensus> count_gpus(int rank, Duration timeout);

/// Collective. The same, of each rank.
Result<std::vector<checks::GpuCensus>> take_gpu_census(const Team& job, Duration timeout);

/// Collective. Null if the job measures host memory: because it was asked to, or because the ranks do not all have
/// a GPU of one vendor. That is an error if `backend` has NCCL in it.
Result<std::unique_ptr<Accelerator>> choose_accelerator(const Team& job, const Settings& settings, Backend backend);

/// Collective. The same GPU, with plain NCCL doing all the work, its arithmetic included.
/// RW_ERROR_UNAVAILABLE, on all ranks, if NCCL does not work for this job.
Result<std::unique_ptr<Accelerator>> open_plain_nccl(const Team& job, const Accelerator& gpu, Duration timeout);

/// Collective. Starts the library's side of the GPUs, unless it has been.
Status start_library_gpus(const Team& job);

/// One of plan::GpuLimits, in words.
std::string show_limit(std::uint64_t own_up_to_bytes);

/// Collective. Which transports carry the calls on the memory of `gpu`, or on host memory if that is null, and why.
Result<std::vector<LinkUse>> survey_links(const Team& job, const std::string& own_host,
                                          const Accelerator* gpu = nullptr);

}  // namespace rw::tool::devices
