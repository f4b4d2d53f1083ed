#pragma once

#include "comm/connections/job_context.hpp"
#include "transport/stream_link.hpp"

namespace rw::comm::connections {

/// A link that is connected, and its hops probed, when either end first puts something. A failure closes it: by then
/// it is too late for another plan.
class LazyLink final : public transport::StreamLink {
 public:
  static Result<std::unique_ptr<transport::Link>> open(std::shared_ptr<const JobContext> job,
                                                       std::shared_ptr<PendingConnections> pending, int peer,
                                                       std::size_t arena_bytes);
  LazyLink(std::shared_ptr<const JobContext> job, std::shared_ptr<PendingConnections> pending, int peer, Mapping arena);

  void progress(transport::Awaited* awaited) override;
  std::string why_closed() override;
  void sleep(Duration duration) override;
  bool drain() override { return !is_attached() || transport::StreamLink::drain(); }

 private:
  struct EarlyPut {
    transport::Put put;
    std::vector<std::byte> body;
  };

  void transmit(const transport::Put& put) override;

  std::shared_ptr<const JobContext> job_;
  std::shared_ptr<PendingConnections> pending_;
  int peer_;
  std::uint64_t version_seen_ = 0;
  std::vector<EarlyPut> early_puts_;
};

}  // namespace rw::comm::connections
