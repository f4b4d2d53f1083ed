#pragma once

#include "comm/connections/job_context.hpp"
#include "transport/stream_link.hpp"

namespace rw {

/// A link that is connected, and its hops probed, when either end first puts something. A failure closes it: by then
/// it is too late for another plan.
class LazyLink final : public StreamLink {
 public:
  static Result<std::unique_ptr<Link>> open(std::shared_ptr<const JobContext> job,
                                            std::shared_ptr<PendingConnections> pending, int peer,
                                            std::size_t arena_bytes);
  LazyLink(std::shared_ptr<const JobContext> job, std::shared_ptr<PendingConnections> pending, int peer, Mapping arena);

  void progress(Awaited* awaited) override;
  std::string why_closed() override;
  void sleep(Duration duration) override;
  bool drain() override { return !is_attached() || StreamLink::drain(); }

 private:
  struct EarlyPut {
    Put put;
    std::vector<std::byte> body;
  };

  void transmit(const Put& put) override;

  std::shared_ptr<const JobContext> job_;
  std::shared_ptr<PendingConnections> pending_;
  int peer_;
  std::uint64_t version_seen_ = 0;
  std::vector<EarlyPut> early_puts_;
};

}  // namespace rw
