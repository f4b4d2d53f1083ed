#pragma once

#include <span>

#include "gpu/backends/kernels.hpp"
#include "gpu/kernels/protocol.hpp"
#include "util/memory.hpp"

namespace rw::gpu::backends {

struct HostMemory {
  static HostMemory of(Mapping mapping) {
    const auto kept = std::make_shared<Mapping>(std::move(mapping));
    return {{kept->data(), kept->size()}, kept};
  }

  std::span<std::byte> bytes = {};
  std::shared_ptr<const void> owner = {};
};

/// The memory that one rank's kernels work in. Create it, trade arena() with the peers that push to it, directly or
/// through CUDA IPC, and connect(). Destroy it only after its kernels have ended and the peers have let go.
class MeshRank {
 public:
  /// `kernels` must outlive the rank.
  static Result<MeshRank> create(const Kernels& kernels, const kernels::RankOptions& options);

  /// The start of an allocation that holds nothing else, so it is safe to export.
  std::byte* arena() const { return vendor::cuda::pointer_to(arena_); }

  /// Takes every rank's arena as this GPU addresses it, in rank order. Only those that it pushes to count.
  /// `host_memory` goes by rank too: this rank's outboxes, those of a staged peer, and the inbox from a proxied one.
  Status connect(std::vector<std::byte*> arenas, std::vector<HostMemory> host_memory = {});

  /// Enqueues one kernel and does nothing else, so it never blocks and can be captured in a graph. A rank's calls share
  /// its slots: calls on different streams must be ordered by events. Trust the output only if check() passes after it.
  Status all_reduce(const kernels::DeviceCall& call, CUstream stream) const;

  /// Neither of these calls CUDA, and any thread may use them.
  void abort() const { kernels::request_stop(record()); }
  Status check() const { return kernels::read_failure(record(), options_); }

  kernels::ProgressRecord& record() const { return *static_cast<kernels::ProgressRecord*>(record_.get()); }
  const kernels::DeviceComm& device_comm() const { return device_comm_; }

  /// Sets every channel's count of calls back to zero. No kernel may be running.
  Status restart_count(CUstream stream) const;

  void lift_deadline() { device_comm_.timeout_ns = UINT64_MAX; }

  /// For when a peer may still be using the arena.
  vendor::cuda::DeviceMemory take_arena() { return std::move(arena_); }

 private:
  MeshRank(const Kernels& kernels, const kernels::RankOptions& options) : kernels_(&kernels), options_(options) {}

  const Kernels* kernels_;
  kernels::RankOptions options_;
  vendor::cuda::DeviceMemory arena_;
  vendor::cuda::DeviceMemory channels_;
  vendor::cuda::PinnedMemory record_;
  std::vector<HostMemory> host_memory_;
  std::vector<vendor::cuda::RegisteredMemory> pinned_;
  kernels::DeviceComm device_comm_{};
};

}  // namespace rw::gpu::backends
