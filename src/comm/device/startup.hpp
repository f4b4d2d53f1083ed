// Start-up for device memory. The backends are tried in order: our kernels on proven links, NCCL, and our kernels with
// every slot staged through pinned host memory. Each must carry a checked probe. Every stage runs under a timeout,
// and ends in a vote, which a rank that has failed still joins.
#pragma once

#include "comm/device/device_rank.hpp"
#include "comm/device/gpu_bootstrap.hpp"
#include "comm/device/kernel_backend.hpp"
#include "gpu/backends/backend_probe.hpp"
#include "gpu/p2p/stream_order.hpp"

namespace rw::comm::device {

/// All that the driver holds for a rank. A stage that outlasts its timeout keeps a share.
struct GpuResources {
  std::shared_ptr<const gpu::backends::Context> context;
  gpu::p2p::StreamOrder order;
  std::vector<std::shared_ptr<gpu::backends::BackendProbe>>
      probes;                              ///< Kept, because freeing could wait for a peer's first kernel.
  std::shared_ptr<KernelBackend> kernels;  ///< Either of these may be null.
  std::shared_ptr<gpu::backends::Backend> nccl;
};

struct Setup {
  std::shared_ptr<GpuResources> resources;
  DeviceRoutes routes;
  AlgorithmRules rules;
  bool needs_teardown_barrier = false;  ///< Some rank has mapped another's memory, or NCCL is in use.
};

Result<Setup> set_up(const GpuBootstrap& bootstrap, const Settings& settings, std::optional<int> ordinal);

}  // namespace rw::comm::device
