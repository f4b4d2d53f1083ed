#pragma once

#include <map>

#include "comm/device/poller.hpp"
#include "monitor/monitor.hpp"

namespace rw::dropin {

/// Looks after a communicator for a program that cannot ask about it. It prints the failure, ends the waits of our
/// kernels for ranks that have gone, and tells the monitor whom NCCL's calls wait for.
///
/// A call that is passed on leaves no mark on its stream. But it cannot end before the peers have made it, and their
/// heartbeats say how many calls they have made.
class Sentinel {
 public:
  explicit Sentinel(monitor::Monitor& monitor);

  /// One thread at a time calls these, for the calls that NCCL could have.
  void count_collective() {
    collectives_.store(collectives_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  }
  void count_transfer(algorithms::Collective kind, int peer);

  /// Prints the failure, if there is one, without waiting to see whether the job is merely ending.
  void tell_failure() const;
  void fall_silent() { is_silent_ = true; }

 private:
  bool look();
  void infer_waits(Clock::time_point now);
  void end_waits_for_the_gone(Clock::time_point now);

  monitor::Monitor& monitor_;
  std::atomic<std::uint64_t> collectives_ = 0;
  std::atomic<bool> is_silent_ = false;

  Clock::time_point next_look_;
  std::optional<Clock::time_point> failed_since_;
  std::optional<Clock::time_point> awaits_the_gone_since_;
  /// The first call of each line that a peer has not matched, and since when.
  std::map<int, std::pair<monitor::GpuWait, Clock::time_point>> unmatched_;
  monitor::GpuProgress published_;
  comm::device::Poller::Seat seat_;
};

}  // namespace rw::dropin
