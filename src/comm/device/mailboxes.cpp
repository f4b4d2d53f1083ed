#include "comm/device/mailboxes.hpp"

namespace rw::comm::device {
namespace {

Status agree(const GpuBootstrap& bootstrap, const Status& own) {
  RW_ASSIGN(const std::optional<Error> failure, bootstrap.vote(own));
  return failure ? Status(*failure) : Status();
}

}  // namespace

Result<HostMailboxes> open_host_mailboxes(const GpuBootstrap& bootstrap, const plan::GpuPlan& plan,
                                          const gpu::kernels::RankOptions& options) {
  Communicator& communicator = bootstrap.communicator();
  const std::size_t bytes = gpu::kernels::outboxes_bytes(options);
  HostMailboxes mailboxes{std::vector<gpu::backends::HostMemory>(options.ranks)};
  gpu::backends::HostMemory& outboxes = mailboxes.by_rank[options.rank];
  const bool has_proxy = plan.pairs_on(plan::GpuTransport::kProxy) != 0;
  if (plan.pairs_on(plan::GpuTransport::kStaged) != 0) {
    const Result<Fd> file = create_shared_file("rankwire-outboxes", bytes);
    RW_TRY(agree(bootstrap, file.status()));
    RW_ASSIGN(std::vector<Mapping> mappings, communicator.map_files(*file, GpuBootstrap::kCall));
    outboxes = gpu::backends::HostMemory::of(std::move(mappings[options.rank]));
    for (const int peer : plan.peers_of(options.rank, plan::GpuTransport::kStaged))
      mailboxes.by_rank[peer] = gpu::backends::HostMemory::of(std::move(mappings[peer]));
  } else if (has_proxy) {
    Result<Mapping> memory = Mapping::zeros(bytes);
    RW_TRY(agree(bootstrap, memory.status()));
    memory->prepare_for_device(std::nullopt);
    outboxes = gpu::backends::HostMemory::of(std::move(*memory));
  }
  if (!has_proxy) return mailboxes;

  const std::vector<int> peers = plan.peers_of(options.rank, plan::GpuTransport::kProxy);
  RW_ASSIGN(auto opened, communicator.open_proxy_links(peers, options.geometry.mailbox_bytes()));
  if (peers.empty()) return mailboxes;
  std::vector<std::unique_ptr<transport::Link>> links(options.ranks);
  for (const int peer : peers) {
    mailboxes.by_rank[peer] = {opened[peer].link->arena(), std::move(opened[peer].arena_owner)};
    links[peer] = std::move(opened[peer].link);
  }
  mailboxes.proxy =
      std::make_unique<Proxy>(options, std::move(links), outboxes.bytes, outboxes.owner, communicator.plan().crowded(),
                              std::bind_front(&monitor::Monitor::fail, &communicator.monitor()));
  return mailboxes;
}

}  // namespace rw::comm::device
