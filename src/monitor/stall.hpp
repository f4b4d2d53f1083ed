#pragma once

#include <optional>

#include "monitor/monitor.hpp"

namespace rw::monitor {

/// One wait that makes no progress, on the host or on a GPU. This is the one place that enforces a wait's deadline.
class Stall {
 public:
  /// Shorter stalls are ordinary, and not worth the monitor's lock.
  static constexpr Duration kNotable = std::chrono::milliseconds(20);

  /// Its times are those of the RunClock.
  explicit Stall(Clock::time_point since) : since_(since), judged_(since), excused_(since) {}

  Duration length(Clock::time_point now) const { return now - since_; }

  /// Calls the roll shortly before the deadline. True once that has passed, and the others have had time to answer.
  /// Where late ranks are waited for, the deadline counts from the last time that only they held the wait up.
  bool is_overdue(Monitor& monitor, Clock::time_point now, Duration timeout, const GpuWait* on_gpu = nullptr);

  /// For as long as the link from `rank` to the awaited `peer` is closed. Fails the monitor unless something else does.
  void note_closed_link(Monitor& monitor, int rank, int peer, const Call& call, const std::string& cause);

 private:
  Clock::time_point since_;
  Clock::time_point judged_;
  Clock::time_point excused_;
  std::optional<Deadline> roll_call_ends_;
  std::optional<Deadline> explanation_due_;
};

}  // namespace rw::monitor
