#pragma once

#include <optional>

#include "monitor/stall.hpp"
#include "transport/link.hpp"

namespace rw::host {

/// Keeps the host's waits to their deadline. It hears of every poll that found nothing after the first spin.
class Watchdog {
 public:
  Watchdog(int rank, monitor::Monitor& monitor, Duration timeout) : rank_(rank), monitor_(monitor), timeout_(timeout) {}

  void set_timeout(Duration timeout) { timeout_ = timeout; }

  void note_end_of_wait() {
    if (stall_) end_stall();
  }

  /// `link` leads to wait.peer. Fails the monitor once the wait is hopeless. Returns how long the stall has lasted.
  Duration note_stall(const monitor::Wait& wait, transport::Link& link);

 private:
  void end_stall();

  int rank_;
  monitor::Monitor& monitor_;
  Duration timeout_;
  std::optional<monitor::Stall> stall_;
  std::optional<monitor::Wait> published_;
};

}  // namespace rw::host
