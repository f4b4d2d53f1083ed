#include "comm/connections/lazy_link.hpp"

namespace rw::comm::connections {

Result<std::unique_ptr<transport::Link>> LazyLink::open(std::shared_ptr<const JobContext> job,
                                                        std::shared_ptr<PendingConnections> pending, int peer,
                                                        std::size_t arena_bytes) {
  RW_ASSIGN(Mapping arena, Mapping::zeros(arena_bytes));  // which takes no memory until it is used
  return {std::make_unique<LazyLink>(std::move(job), std::move(pending), peer, std::move(arena))};
}

LazyLink::LazyLink(std::shared_ptr<const JobContext> job, std::shared_ptr<PendingConnections> pending, int peer,
                   Mapping arena)
    : transport::StreamLink(std::move(arena)), job_(std::move(job)), pending_(std::move(pending)), peer_(peer) {}

void LazyLink::transmit(const transport::Put& put) {
  if (is_attached()) return transport::StreamLink::transmit(put);
  const auto* body = static_cast<const std::byte*>(put.data);
  early_puts_.push_back({put, {body, body + put.bytes}});
  flushed_ = false;
  // A peer that is slow to answer is healthy until the deadline.
  job_->connection_manager->call(pending_, job_->plan->route(job_->rank, peer_), job_->endpoints,
                                 job_->settings.timeout);
}

void LazyLink::progress(transport::Awaited* awaited) {
  if (!is_attached()) {
    const std::uint64_t version = pending_->version();
    if (std::exchange(version_seen_, version) == version) return;
    transport::Streams streams = pending_->take_streams(peer_);
    if (streams.empty()) return;
    attach(std::move(streams), remark_on(job_->plan->route(job_->rank, peer_)));
    flushed_ = true;
    for (auto& [put, body] : std::exchange(early_puts_, {})) {
      put.data = body.data();
      transport::StreamLink::transmit(put);
    }
  }
  transport::StreamLink::progress(awaited);
}

std::string LazyLink::why_closed() {
  if (is_attached()) return transport::StreamLink::why_closed();
  const std::optional<Fault> fault = pending_->fault(peer_);
  if (!fault) return "";
  if (fault->hop) return job_->plan->describe({*fault->hop, fault->error.message});
  return fmt::format("the job's {} cannot connect: {}", name_ranks(fault->error.ranks), fault->error.message);
}

void LazyLink::sleep(Duration duration) {
  if (is_attached()) return transport::StreamLink::sleep(duration);
  pending_->await_change(version_seen_, Deadline::after(duration));
}

}  // namespace rw::comm::connections
