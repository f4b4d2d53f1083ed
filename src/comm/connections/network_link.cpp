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
      relays.empty() ? "" : fmt::format(" (it is relayed by {})", job.numbers.name(relays)));
}

namespace {

std::string describe(const JobContext& job, const Fault& fault) {
  if (fault.hop) return job.plan->describe({*fault.hop, fault.error.message});
  return fmt::format("{} cannot connect: {}", job.numbers.name(fault.error.ranks), fault.error.message);
}

}  // namespace

Status call_lower_ranks(const JobContext& job, const std::shared_ptr<PendingConnections>& pending,
                        std::span<const int> peers) {
  for (const int peer : peers) {
    if (peer < job.rank)
      job.connection_manager->call(pending, job.plan->route(job.rank, peer), job.endpoints, job.delivery_timeout());
  }
  const Deadline deadline = Deadline::after(job.settings.timeout / 2);
  for (std::uint64_t seen = pending->version(); pending->has_open_calls(); seen = pending->version()) {
    if (deadline.passed()) return make_error(RW_ERROR_TIMEOUT, "its links were not made in time");
    pending->await_change(seen, deadline);
  }
  const std::vector<Fault> faults = pending->faults();
  return faults.empty() ? Status() : make_error(RW_ERROR_LINK, "{}", describe(job, faults.front()));
}

Result<std::unique_ptr<transport::Link>> take_link(const JobContext& job, PendingConnections& pending, int peer) {
  RW_ASSIGN(const auto arena, pending.arena(peer));
  // The thread that accepted a path may not have delivered it yet.
  for (const Deadline deadline = Deadline::after(job.delivery_timeout()); !deadline.passed();) {
    const std::uint64_t seen = pending.version();
    if (transport::Streams streams = pending.take_streams(peer); !streams.empty())
      return make_network_link(job, peer, arena, std::move(streams));
    pending.await_change(seen, deadline);
  }
  return make_error(RW_ERROR_TIMEOUT, "its link to rank {} was not made in time", job.numbers(peer));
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
  return fault ? describe(*job_, *fault) : "";
}

void LazyLink::sleep(Duration duration) {
  if (link_) return link_->sleep(duration);
  pending_->await_change(version_seen_, Deadline::after(duration));
}

}  // namespace rw::comm::connections
