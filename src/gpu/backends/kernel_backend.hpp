#pragma once

#include <bit>

#include "gpu/backends/backend.hpp"
#include "gpu/backends/mesh_rank.hpp"
#include "gpu/p2p/peer_memory.hpp"

namespace rw::gpu::backends {

/// Our own kernels. Each peer is reached through its GPU's memory, or through host memory.
class KernelBackend final : public Backend {
 public:
  static Result<std::shared_ptr<KernelBackend>> create(std::shared_ptr<const Context> context,
                                                       const kernels::RankOptions& options);

  /// For the peers that push to this rank; empty if there are none.
  Result<std::string> ticket() const;

  /// Takes every rank's ticket, and the host memory that MeshRank::connect() does.
  Status connect(std::span<const std::string> tickets, std::vector<HostMemory> host_memory);

  /// Whether it and that peer have each other's device memory mapped.
  bool shares_memory_with(int peer) const { return peer != options_.rank && (options_.pushed() >> peer & 1U) != 0; }
  bool shares_memory() const { return !std::has_single_bit(options_.pushed()); }

  /// The two halves of leaving: let go of the peers' memory and then, unless they have all done so too, of our own.
  void unmap_peers() { peers_.clear(); }
  void abandon_arena();

  /// From now on only stop() ends a wait. A GPU's clock runs on through a pause, and knows nothing of late ranks.
  void lift_deadline() { mesh_.lift_deadline(); }

  Status run(const kernels::DeviceCall& collective, CUstream stream) override;
  Status transfer(std::span<const kernels::DeviceCall* const> calls, CUstream stream) override;
  Status check() override;
  void read_progress(Progress& progress) override { kernels::read_waits(mesh_.record(), options_, progress.waits); }
  void set_hold(bool holds) override { kernels::set_hold(mesh_.record(), holds); }
  bool stop() override;
  void abort() override { mesh_.abort(); }
  Status restart_count() override;

 private:
  KernelBackend(std::shared_ptr<const Context> context, const kernels::RankOptions& options, MeshRank mesh)
      : context_(std::move(context)), options_(options), mesh_(std::move(mesh)) {}

  std::shared_ptr<const Context> context_;
  kernels::RankOptions options_;
  MeshRank mesh_;
  std::vector<p2p::PeerMemory> peers_;
  std::uint64_t launched_ = 0;  ///< Collectives, each of which the kernels count.
};

}  // namespace rw::gpu::backends
