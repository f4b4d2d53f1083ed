#pragma once

#include <span>
#include <string>

#include "util/status.hpp"

namespace rw::gpu::p2p {

/// Whether NVLink joins every pair of these GPUs, or why that cannot be told. It calls NVML, so it may block.
Result<bool> are_fully_nvlinked(std::span<const std::string> uuids);

}  // namespace rw::gpu::p2p
