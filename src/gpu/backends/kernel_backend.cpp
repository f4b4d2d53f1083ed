#include "gpu/backends/kernel_backend.hpp"

#include "vendor/cuda/driver.hpp"

namespace rw::gpu::backends {

Result<std::shared_ptr<KernelBackend>> KernelBackend::create(std::shared_ptr<const Context> context,
                                                             const kernels::RankOptions& options) {
  RW_ASSIGN(MeshRank mesh, MeshRank::create(*context->kernels, options));
  return std::shared_ptr<KernelBackend>(new KernelBackend(std::move(context), options, std::move(mesh)));
}

Result<std::string> KernelBackend::ticket() const {
  if (!shares_memory()) return std::string();
  RW_ASSIGN(const p2p::MemoryTicket ticket, p2p::export_memory(*context_->device, mesh_.arena()));
  return p2p::pack(ticket);
}

Status KernelBackend::connect(std::span<const std::string> tickets, std::vector<HostMemory> host_memory) {
  std::vector<std::byte*> arenas(options_.ranks, mesh_.arena());
  for (int peer = 0; peer < options_.ranks; ++peer) {
    if (!shares_memory_with(peer)) continue;
    RW_ASSIGN(p2p::PeerMemory memory, p2p::PeerMemory::map(*context_->device, p2p::unpack(tickets[peer])));
    memory.access().keep();  // NCCL and frameworks enable it too, and take "already enabled" for "ours for good".
    arenas[peer] = peers_.emplace_back(std::move(memory)).data();
  }
  return mesh_.connect(std::move(arenas), std::move(host_memory));
}

void KernelBackend::abandon_arena() {
  vendor::cuda::abandon(std::make_shared<std::pair<std::shared_ptr<const Context>, vendor::cuda::DeviceMemory>>(
      context_, mesh_.take_arena()));
}

Status KernelBackend::run(const kernels::DeviceCall& collective, CUstream stream) {
  const bool is_all_reduce = collective.kind() == algorithms::Collective::kAllReduce;
  if (is_all_reduce && collective.longest_block == 0) return {};
  const std::uint64_t skipped = collective.number - std::min(collective.number, ++launched_);
  const Kernels& loaded = *context_->kernels;
  return is_all_reduce ? loaded.launch(kernels::make_all_reduce(mesh_.device_comm(), collective, skipped), stream)
                       : loaded.launch(kernels::make_exchange(mesh_.device_comm(), collective, skipped), stream);
}

Status KernelBackend::transfer(std::span<const kernels::DeviceCall* const> calls, CUstream stream) {
  return context_->kernels->launch(kernels::make_transfers(mesh_.device_comm(), calls), stream);
}

bool KernelBackend::stop() {
  mesh_.abort();
  return kernels::is_holding(mesh_.record());
}

Status KernelBackend::check() {
  Status found = mesh_.check();
  if (found.code() != RW_ERROR_MISMATCH) return found;
  Error error = found.error();
  const auto place = std::ranges::lower_bound(error.ranks, options_.rank);
  if (place == error.ranks.end() || *place != options_.rank) error.ranks.insert(place, options_.rank);
  return error;
}

Status KernelBackend::restart_count() {
  launched_ = 0;
  return mesh_.restart_count(context_->stream.get());
}

}  // namespace rw::gpu::backends
