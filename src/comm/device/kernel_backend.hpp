#pragma once

#include "comm/device/proxy.hpp"
#include "gpu/backends/backend.hpp"
#include "gpu/backends/mesh_rank.hpp"
#include "gpu/p2p/peer_memory.hpp"

namespace rw::comm::device {

/// Our own kernels. Each peer is reached through its GPU's memory, or through a proxy.
class KernelBackend final : public gpu::backends::Backend {
 public:
  static Result<std::shared_ptr<KernelBackend>> create(std::shared_ptr<const gpu::backends::Context> context,
                                                       const gpu::kernels::RankOptions& options);

  /// For the peers that are not proxied; empty if there are none.
  Result<std::string> ticket() const;

  /// Takes every rank's ticket.
  Status connect(std::span<const std::string> tickets);

  /// Needed if any peer is proxied.
  void start_proxy(std::unique_ptr<Communicator> network);

  bool is_proxied(int peer) const { return (options_.proxied >> peer & 1U) != 0; }
  bool shares_memory() const;

  /// The two halves of leaving: let go of the peers' memory and then, unless they have all done so too, of our own.
  void unmap_peers() { peers_.clear(); }
  void abandon_arena();

  Status run(const gpu::kernels::DeviceCall& collective, CUstream stream) override;
  Status transfer(std::span<const gpu::kernels::DeviceCall* const> calls, CUstream stream) override;
  Status check() override;
  void set_hold(bool holds) override { gpu::kernels::set_hold(mesh_.record(), holds); }
  bool stop() override;
  void abort() override { mesh_.abort(); }
  Status restart_count() override { return mesh_.restart_count(context_->stream.get()); }

 private:
  KernelBackend(std::shared_ptr<const gpu::backends::Context> context, const gpu::kernels::RankOptions& options,
                gpu::backends::MeshRank mesh)
      : context_(std::move(context)), options_(options), mesh_(std::move(mesh)) {}

  std::shared_ptr<const gpu::backends::Context> context_;
  gpu::kernels::RankOptions options_;
  gpu::backends::MeshRank mesh_;
  std::vector<gpu::p2p::PeerMemory> peers_;
  std::optional<Proxy> proxy_;
};

}  // namespace rw::comm::device
