#pragma once

#include "comm/device/gpu_bootstrap.hpp"
#include "comm/device/proxy.hpp"
#include "gpu/backends/mesh_rank.hpp"
#include "plan/gpu_plan.hpp"

namespace rw::comm::device {

/// A rank's mailboxes in host memory.
struct HostMailboxes {
  std::vector<gpu::backends::HostMemory> by_rank;  ///< As MeshRank::connect() takes them.
  std::unique_ptr<Proxy> proxy = {};               ///< Null if no peer is proxied.
};

/// Collective. Makes this rank's outboxes, maps those of its staged peers, and connects to its proxied ones. It fails
/// on all ranks or on none.
Result<HostMailboxes> open_host_mailboxes(const GpuBootstrap& bootstrap, const plan::GpuPlan& plan,
                                          const gpu::kernels::RankOptions& options);

}  // namespace rw::comm::device
