// Where the calls of one group on device memory share bytes. Its collectives run first, in order, and then its sends
// and receives together.
#pragma once

#include <span>

#include "gpu/kernels/device_call.hpp"

namespace rw::comm::device {

/// Refuses a group whose result would depend on timing, or would not be that of the order of its calls.
Status check_shared_buffers(std::span<const gpu::kernels::DeviceCall> group);

/// Whether a receive of the group may overwrite what `send` has yet to send.
bool is_overwritten(const gpu::kernels::DeviceCall& send, std::span<const gpu::kernels::DeviceCall> group);

}  // namespace rw::comm::device
