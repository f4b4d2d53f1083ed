#pragma once

#include <span>

#include "gpu/backends/kernels.hpp"
#include "gpu/kernels/protocol.hpp"

namespace rw::gpu {

/// The memory that one rank's kernels work in. Create it, trade arena() with the peers that are not proxied, directly
/// or through CUDA IPC, and connect(). Destroy it only after its kernels have ended and the peers have let go.
class MeshRank {
 public:
  /// `kernels` must outlive the rank.
  static Result<MeshRank> create(const Kernels& kernels, const RankOptions& options);

  /// The start of an allocation that holds nothing else, so it is safe to export.
  std::byte* arena() const { return pointer_to(arena_); }

  /// Takes every rank's arena as this GPU addresses it, in rank order. Those of proxied peers are ignored.
  Status connect(std::span<std::byte* const> arenas);

  /// Enqueues one kernel and does nothing else, so it never blocks and can be captured in a graph. A rank's calls share
  /// its slots: calls on different streams must be ordered by events. Trust the output only if check() passes after it.
  Status all_reduce(const AllReduce& request, CUstream stream) const;

  /// Neither of these calls CUDA, and any thread may use them.
  void abort() const { request_stop(record()); }
  Status check() const { return read_failure(record(), options_); }

  FailureRecord& record() const { return *static_cast<FailureRecord*>(record_.get()); }
  const DeviceComm& device_comm() const { return device_comm_; }

  /// The same by the host's addresses, for a proxy. Only the proxied mailboxes and the record can be used.
  DeviceComm host_device_comm() const;

  /// Sets every channel's count of calls back to zero. No kernel may be running.
  Status restart_count(CUstream stream) const;

  /// For when a peer may still be using the arena.
  DeviceMemory take_arena() { return std::move(arena_); }

 private:
  MeshRank(const Kernels& kernels, const RankOptions& options) : kernels_(&kernels), options_(options) {}

  const Kernels* kernels_;
  RankOptions options_;
  DeviceMemory arena_;
  DeviceMemory channels_;
  PinnedMemory record_;
  PinnedMemory staging_;
  DeviceComm device_comm_{};
};

}  // namespace rw::gpu
