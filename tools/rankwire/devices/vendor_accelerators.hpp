// Each vendor's Accelerator. device_choice.cpp chooses between them.
#pragma once

#include "rankwire/amd/hip_device.hpp"
#include "rankwire/devices/accelerator.hpp"

namespace rw::tool::devices {

/// Beyond any GPU's cache.
inline constexpr std::size_t kTimedCopyBytes = std::size_t{256} << 20;

Result<std::unique_ptr<Accelerator>> open_cuda_accelerator(int ordinal, Duration timeout);

/// Collective. The same, but its collectives are plain NCCL's, which has passed try_vendor_library().
Result<std::unique_ptr<Accelerator>> open_nccl_accelerator(const Team& job, int ordinal, Duration timeout);

/// Given a reason, on which all ranks must agree, its collectives are staged through host memory.
std::unique_ptr<Accelerator> make_hip_accelerator(std::shared_ptr<const amd::HipDevice> device,
                                                  std::string why_not_rccl);

}  // namespace rw::tool::devices
