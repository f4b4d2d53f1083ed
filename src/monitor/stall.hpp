#pragma once

#include <optional>

#include "monitor/monitor.hpp"

namespace rw::monitor {

/// One wait that makes no progress, on the host or on a GPU. This is the one place that enforces a wait's deadline.
class Stall {
 public:
  /// Shorter stalls are ordinary, and not worth the monitor's lock.
  static constexpr Duration kNotable = std::chrono::milliseconds(20);

  explicit Stall(Clock::time_point since) : since_(since) {}

  Duration length(Clock::time_point now) const { return now - since_; }

  /// Calls the roll shortly before the deadline. True once that has passed, and the others have had time to answer.
  bool is_overdue(Monitor& monitor, Clock::time_point now, Duration timeout);

  /// For as long as the link from `rank` to the awaited `peer` is closed. Fails the monitor unless something else does.
  void note_closed_link(Monitor& monitor, int rank, int peer, const Call& call, const std::string& cause);

 private:
  Clock::time_point since_;
  std::optional<Deadline> roll_call_ends_;
  std::optional<Deadline> explanation_due_;
};

}  // namespace rw::monitor
