#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <climits>

namespace rw {

using Clock = std::chrono::steady_clock;
using Duration = Clock::duration;

inline Duration from_seconds(double seconds) {
  return std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds));
}

inline double to_seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

/// The time for which this process has been running. It stands still in a pause, such as `scontrol suspend`, so that no
/// deadline passes while nobody could meet it. A pause shows as a gap between two readings, so the clock can see one
/// only while some thread has promised to keep reading it.
class RunClock {
 public:
  static constexpr Duration kShortestPause = std::chrono::milliseconds(250);

  static Clock::time_point now() {
    for (;;) {
      Duration paused = paused_.load();
      const Clock::time_point now = Clock::now() - paused;
      Clock::time_point latest = latest_.load();
      if (keepers_ > 0 && now - latest > kShortestPause) {
        paused_.compare_exchange_strong(paused, paused + (now - latest - kShortestPause / 2));
      } else if (paused == paused_.load()) {
        if (now - latest > kShortestPause / 8) latest_.compare_exchange_strong(latest, now);
        return now;
      }
    }
  }

  /// Counts the threads that make or withdraw that promise.
  static void add_keepers(int change) {
    now();
    keepers_ += change;
  }
  static void forget_keepers() { keepers_ = 0; }

 private:
  static inline std::atomic<int> keepers_ = 0;
  static inline std::atomic<Duration> paused_ = Duration();
  static inline std::atomic<Clock::time_point> latest_ = Clock::time_point();  // NOLINT(bugprone-throwing-*)
};

class Deadline {
 public:
  static Deadline after(Duration duration) { return Deadline(RunClock::now() + duration); }

  /// The same, but it also passes, within a tenth of a second, once `cancelled` is set.
  Deadline unless(const std::atomic<bool>& cancelled) const { return Deadline(at_, &cancelled); }

  bool passed() const { return RunClock::now() >= at_ || (cancelled_ != nullptr && *cancelled_); }
  Duration left() const { return std::max(at_ - RunClock::now(), Duration::zero()); }

  /// How long to poll(2) before asking passed(). Rounded up.
  int left_ms() const {
    const long most = cancelled_ != nullptr ? 100 : INT_MAX;
    return static_cast<int>(std::min<long>(std::chrono::ceil<std::chrono::milliseconds>(left()).count(), most));
  }

  /// This deadline, or `duration` from now if that is sooner.
  Deadline at_most(Duration duration) const { return Deadline(std::min(at_, RunClock::now() + duration), cancelled_); }

 private:
  explicit Deadline(Clock::time_point at, const std::atomic<bool>* cancelled = nullptr)
      : at_(at), cancelled_(cancelled) {}

  Clock::time_point at_;
  const std::atomic<bool>* cancelled_;
};

}  // namespace rw
