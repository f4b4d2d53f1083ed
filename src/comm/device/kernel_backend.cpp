#include "comm/device/kernel_backend.hpp"

#include <bit>

#include "vendor/cuda/driver_call.hpp"

namespace rw::gpu {

Result<std::shared_ptr<KernelBackend>> KernelBackend::create(std::shared_ptr<const Context> context,
                                                             const RankOptions& options) {
  RW_ASSIGN(MeshRank mesh, MeshRank::create(*context->kernels, options));
  return std::shared_ptr<KernelBackend>(new KernelBackend(std::move(context), options, std::move(mesh)));
}

bool KernelBackend::shares_memory() const { return std::popcount(options_.proxied) < options_.ranks - 1; }

Result<std::string> KernelBackend::ticket() const {
  if (!shares_memory()) return std::string();
  RW_ASSIGN(const MemoryTicket ticket, export_memory(*context_->device, mesh_.arena()));
  return pack(ticket);
}

Status KernelBackend::connect(std::span<const std::string> tickets) {
  std::vector<std::byte*> arenas(options_.ranks, mesh_.arena());
  for (int peer = 0; peer < options_.ranks; ++peer) {
    if (peer == options_.rank || is_proxied(peer)) continue;
    RW_ASSIGN(PeerMemory memory, PeerMemory::map(*context_->device, unpack(tickets[peer])));
    memory.access().keep();  // NCCL and frameworks enable it too, and take "already enabled" for "ours for good".
    arenas[peer] = peers_.emplace_back(std::move(memory)).data();
  }
  return mesh_.connect(arenas);
}

void KernelBackend::start_proxy(std::unique_ptr<Communicator> network) {
  proxy_.emplace(std::move(network), mesh_.host_device_comm());
}

void KernelBackend::abandon_arena() {
  abandon(std::make_shared<std::pair<std::shared_ptr<const Context>, DeviceMemory>>(context_, mesh_.take_arena()));
}

Status KernelBackend::run(const DeviceCall& collective, CUstream stream) {
  if (collective.kind() != Collective::kAllReduce) {
    return context_->kernels->launch(make_exchange(mesh_.device_comm(), collective), stream);
  }
  const Signature& signature = collective.signature;
  const KernelAlgorithm kernel_algorithm =
      collective.algorithm == DeviceAlgorithm::kTwoShot ? KernelAlgorithm::kTwoShot : KernelAlgorithm::kOneShot;
  const AllReduce request{collective.in,  collective.out,   signature.count,  signature.type(),
                          signature.op(), kernel_algorithm, collective.number};
  RW_ASSIGN(const AllReduceArgs call, make_call(mesh_.device_comm(), request));
  return context_->kernels->launch(call, stream);
}

Status KernelBackend::transfer(std::span<const DeviceCall* const> calls, CUstream stream) {
  return context_->kernels->launch(make_transfers(mesh_.device_comm(), calls), stream);
}

bool KernelBackend::stop() {
  mesh_.abort();
  return is_holding(mesh_.record());
}

Status KernelBackend::check() {
  Status kernels = mesh_.check();
  if (kernels.code() == RW_ERROR_MISMATCH) {
    Error error = kernels.error();
    const auto place = std::ranges::lower_bound(error.ranks, options_.rank);
    if (place == error.ranks.end() || *place != options_.rank) error.ranks.insert(place, options_.rank);
    return error;
  }
  // A kernel that was merely stopped does not know why.
  if (kernels.code() != RW_ERROR_TIMEOUT && proxy_) RW_TRY(proxy_->check());
  return kernels;
}

}  // namespace rw::gpu
