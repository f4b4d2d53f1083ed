// Start-up for device memory: gather the facts, plan, prove the pairs, and try our kernels and then NCCL. Each backend
// must carry a checked probe. Every stage runs under a timeout, and ends in a vote, which a rank that has failed still
// joins.
#pragma once

#include "comm/device/choice.hpp"
#include "comm/device/device_rank.hpp"
#include "comm/device/proxy.hpp"
#include "gpu/backends/backend_probe.hpp"
#include "gpu/backends/kernel_backend.hpp"
#include "gpu/backends/nccl_backend.hpp"
#include "gpu/p2p/stream_order.hpp"

namespace rw::comm::device {

/// All that the driver holds for a rank. A stage that outlasts its timeout keeps a share.
struct GpuResources {
  std::shared_ptr<const gpu::backends::Context> context;
  gpu::p2p::StreamOrder order;
  /// Kept, because freeing could wait for a peer's first kernel.
  std::vector<std::shared_ptr<gpu::backends::BackendProbe>> probes;
  std::shared_ptr<gpu::backends::KernelBackend> kernels;  ///< Either of these may be null.
  std::shared_ptr<gpu::backends::NcclBackend> nccl;
  /// NCCL keeps a communicator's calls in one order, so sends that must not wait for collectives get their own.
  std::shared_ptr<gpu::backends::NcclBackend> nccl_for_sends;
};

struct Setup {
  std::shared_ptr<GpuResources> resources;
  std::unique_ptr<Proxy> proxy;
  DeviceRoutes routes;
  AlgorithmRules rules;
};

Result<Setup> set_up(Communicator& communicator, const Settings& settings, std::optional<int> ordinal);

}  // namespace rw::comm::device
