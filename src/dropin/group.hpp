// A thread's group of calls, which may span communicators. NCCL gets its calls at once, and keeps them in its own
// group.
#pragma once

#include "dropin/real.hpp"
#include "dropin/session.hpp"

namespace rw::dropin {

ncclResult_t group_start();
ncclResult_t group_end();
ncclResult_t group_simulate_end(void* estimate);

/// Launches the call if it is `ours`, and otherwise records it. In a group, that is left to the end.
ncclResult_t submit(std::shared_ptr<Session> session, const Request& request,
                    std::optional<gpu::kernels::DeviceCall> ours);

/// Gives `result`. As in NCCL, a call that is refused fails its group, which then launches nothing of ours.
ncclResult_t note_in_group(ncclResult_t result);

/// For work that must follow NCCL's. At a group's end all of it begins before any is waited for.
ncclResult_t after_nccl(std::function<void()> begin, std::function<ncclResult_t()> wait);

}  // namespace rw::dropin
