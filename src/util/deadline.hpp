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

class Deadline {
 public:
  static Deadline after(Duration duration) { return Deadline(Clock::now() + duration); }

  /// The same, but it also passes, within a tenth of a second, once `cancelled` is set.
  Deadline unless(const std::atomic<bool>& cancelled) const { return Deadline(at_, &cancelled); }

  bool passed() const { return Clock::now() >= at_ || (cancelled_ != nullptr && *cancelled_); }
  Duration left() const { return std::max(at_ - Clock::now(), Duration::zero()); }

  /// How long to poll(2) before asking passed(). Rounded up.
  int left_ms() const {
    const long most = cancelled_ != nullptr ? 100 : INT_MAX;
    return static_cast<int>(std::min<long>(std::chrono::ceil<std::chrono::milliseconds>(left()).count(), most));
  }

  /// This deadline, or `duration` from now if that is sooner.
  Deadline at_most(Duration duration) const { return Deadline(std::min(at_, Clock::now() + duration), cancelled_); }

 private:
  explicit Deadline(Clock::time_point at, const std::atomic<bool>* cancelled = nullptr)
      : at_(at), cancelled_(cancelled) {}

  Clock::time_point at_;
  const std::atomic<bool>* cancelled_;
};

}  // namespace rw
