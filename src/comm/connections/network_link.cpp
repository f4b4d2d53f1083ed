#include "comm/connections/network_link.hpp"

#include "transport/stream_link.hpp"
#include "transport/verbs/link.hpp"

namespace rw::comm::connections {

std::unique_ptr<transport::Link> make_network_link(const JobContext& job, int peer,
                                                   const std::shared_ptr<transport::verbs::Arena>& arena,
                                                   transport::Streams streams) {
  const plan::Route route = job.plan->route(job.rank, peer);
  if (auto link = transport::verbs::VerbsLink::take_over(arena, streams, route.lands_in_order)) return link;
  const std::vector<int> relays = route.relays();  // One that goes closes the link too.
  return std::make_unique<transport::StreamLink>(
      std::move(streams), arena->bytes(), arena,
      relays.empty() ? "" : fmt::format(" (it is relayed by the job's {})", name_ranks(relays)));
}

LazyLink::LazyLink(std::shared_ptr<const JobContext> job, std::shared_ptr<PendingConnections> pending, int peer,
                   std::shared_ptr<transport::verbs::Arena> arena)
    : transport::Link(arena->bytes(), nullptr),
      job_(std::move(job)),
      pending_(std::move(pending)),
      peer_(peer),
      arena_(std::move(arena)),
      may_place_(job_->plan->transport(job_->rank, peer) == Transport::kVerbs) {}

/// Nothing is granted before the link is connected, so an early put is a plain one.
void LazyLink::place(const transport::Put& put, const transport::Grant* source, const transport::Grant* target) {
  if (link_) {
    link_->place(put, source, target);
    flushed_ = link_->is_flushed();
    return;
  }
  const auto* body = static_cast<const std::byte*>(put.data);
  early_puts_.push_back({put, {body, body + put.bytes}});
  flushed_ = false;
  // A peer that is slow to answer is healthy until the deadline.
  job_->connection_manager->call(pending_, job_->plan->route(job_->rank, peer_), job_->endpoints,
                                 job_->settings.timeout);
}

void LazyLink::progress(transport::Awaited* awaited) {
  if (!link_) {
    const std::uint64_t version = pending_->version();
    if (std::exchange(version_seen_, version) == version) return;
    transport::Streams streams = pending_->take_streams(peer_);
    if (streams.empty()) return;
    link_ = make_network_link(*job_, peer_, arena_, std::move(streams));
    may_place_ = link_->may_place();
    for (auto& [put, body] : std::exchange(early_puts_, {})) {
      put.data = body.data();
      link_->put(put);
    }
  }
  link_->progress(awaited);
  flushed_ = link_->is_flushed();
}

std::string LazyLink::why_closed() {
  if (link_) return link_->why_closed();
  const std::optional<Fault> fault = pending_->fault(peer_);
  if (!fault) return "";
  if (fault->hop) return job_->plan->describe({*fault->hop, fault->error.message});
  return fmt::format("the job's {} cannot connect: {}", name_ranks(fault->error.ranks), fault->error.message);
}

void LazyLink::sleep(Duration duration) {
  if (link_) return link_->sleep(duration);
  pending_->await_change(version_seen_, Deadline::after(duration));
}

}  // namespace rw::comm::connections
