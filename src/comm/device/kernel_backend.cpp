#include "comm/device/kernel_backend.hpp"

#include <bit>

#include "vendor/cuda/driver.hpp"

namespace rw::comm::device {

Result<std::shared_ptr<KernelBackend>> KernelBackend::create(std::shared_ptr<const gpu::backends::Context> context,
                                                             const gpu::kernels::RankOptions& options) {
  RW_ASSIGN(gpu::backends::MeshRank mesh, gpu::backends::MeshRank::create(*context->kernels, options));
  return std::shared_ptr<KernelBackend>(new KernelBackend(std::move(context), options, std::move(mesh)));
}

bool KernelBackend::shares_memory() const { return std::popcount(options_.proxied) < options_.ranks - 1; }

Result<std::string> KernelBackend::ticket() const {
  if (!shares_memory()) return std::string();
  RW_ASSIGN(const gpu::p2p::MemoryTicket ticket, gpu::p2p::export_memory(*context_->device, mesh_.arena()));
  return gpu::p2p::pack(ticket);
}

Status KernelBackend::connect(std::span<const std::string> tickets) {
  std::vector<std::byte*> arenas(options_.ranks, mesh_.arena());
  for (int peer = 0; peer < options_.ranks; ++peer) {
    if (peer == options_.rank || is_proxied(peer)) continue;
    RW_ASSIGN(gpu::p2p::PeerMemory memory,
              gpu::p2p::PeerMemory::map(*context_->device, gpu::p2p::unpack(tickets[peer])));
    memory.access().keep();  // NCCL and frameworks enable it too, and take "already enabled" for "ours for good".
    arenas[peer] = peers_.emplace_back(std::move(memory)).data();
  }
  return mesh_.connect(arenas);
}

void KernelBackend::start_proxy(std::unique_ptr<Communicator> network) {
  proxy_.emplace(std::move(network), mesh_.host_device_comm());
}

void KernelBackend::abandon_arena() {
  vendor::cuda::abandon(
      std::make_shared<std::pair<std::shared_ptr<const gpu::backends::Context>, vendor::cuda::DeviceMemory>>(
          context_, mesh_.take_arena()));
}

Status KernelBackend::run(const gpu::kernels::DeviceCall& collective, CUstream stream) {
  if (collective.kind() != algorithms::Collective::kAllReduce) {
    return context_->kernels->launch(gpu::kernels::make_exchange(mesh_.device_comm(), collective), stream);
  }
  const monitor::Signature& signature = collective.signature;
  const gpu::kernels::KernelAlgorithm kernel_algorithm = collective.algorithm == gpu::kernels::DeviceAlgorithm::kTwoShot
                                                             ? gpu::kernels::KernelAlgorithm::kTwoShot
                                                             : gpu::kernels::KernelAlgorithm::kOneShot;
  const gpu::kernels::AllReduce request{collective.in,  collective.out,   signature.count,  signature.type(),
                                        signature.op(), kernel_algorithm, collective.number};
  RW_ASSIGN(const gpu::kernels::AllReduceArgs call, gpu::kernels::make_call(mesh_.device_comm(), request));
  return context_->kernels->launch(call, stream);
}

Status KernelBackend::transfer(std::span<const gpu::kernels::DeviceCall* const> calls, CUstream stream) {
  return context_->kernels->launch(gpu::kernels::make_transfers(mesh_.device_comm(), calls), stream);
}

bool KernelBackend::stop() {
  mesh_.abort();
  return gpu::kernels::is_holding(mesh_.record());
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

}  // namespace rw::comm::device
