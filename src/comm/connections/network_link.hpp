// The link to a rank that shares no memory with this one.
#pragma once

#include "comm/connections/job_context.hpp"
#include "transport/link.hpp"

namespace rw::comm::connections {

/// Over a stream for each of the route's paths. The NIC writes its slots if both ends could register them.
std::unique_ptr<transport::Link> make_network_link(const JobContext& job, int peer,
                                                   const std::shared_ptr<transport::verbs::Arena>& arena,
                                                   transport::Streams streams);

/// Connects to those of `peers` that are below this rank, and probes each hop. All must have opened their `pending`.
Status call_lower_ranks(const JobContext& job, const std::shared_ptr<PendingConnections>& pending,
                        std::span<const int> peers);

/// Once every rank has returned from call_lower_ranks().
Result<std::unique_ptr<transport::Link>> take_link(const JobContext& job, PendingConnections& pending, int peer);

/// A link that is connected, and its hops probed, when either end first puts something. A failure closes it: by then
/// it is too late for another plan.
class LazyLink final : public transport::Link {
 public:
  LazyLink(std::shared_ptr<const JobContext> job, std::shared_ptr<PendingConnections> pending, int peer,
           std::shared_ptr<transport::verbs::Arena> arena);

  void progress(transport::Awaited* awaited) override;
  std::string why_closed() override;
  void sleep(Duration duration) override;
  bool drain() override { return !link_ || link_->drain(); }

  bool may_place() const override { return may_place_; }
  std::optional<transport::Grant> grant(transport::Registration& memory) override {
    return link_ ? link_->grant(memory) : std::nullopt;
  }
  void place(const transport::Put& put, const transport::Grant* source, const transport::Grant* target) override;
  bool has_read_sources() override { return !link_ || link_->has_read_sources(); }

 private:
  struct EarlyPut {
    transport::Put put;
    std::vector<std::byte> body;
  };

  void transmit(const transport::Put& put) override { place(put, nullptr, nullptr); }

  std::shared_ptr<const JobContext> job_;
  std::shared_ptr<PendingConnections> pending_;
  int peer_;
  std::shared_ptr<transport::verbs::Arena> arena_;
  std::unique_ptr<transport::Link> link_;  ///< Over the same arena, once it is connected.
  std::atomic<bool> may_place_;
  std::uint64_t version_seen_ = 0;
  std::vector<EarlyPut> early_puts_;
};

}  // namespace rw::comm::connections
