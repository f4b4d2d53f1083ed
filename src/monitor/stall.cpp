#include "monitor/stall.hpp"

namespace rw::monitor {
namespace {

using namespace std::chrono_literals;

/// How long ranks have to answer a roll call. It is made this long before the deadline.
constexpr Duration kRollCallWindow = 1s;
constexpr Duration kMinRollCallWindow = 100ms;

/// A rank that is silent at one review, as at the edge of a pause, has the others to answer.
constexpr int kReviewsPerTimeout = 3;

/// A link usually closes because of some other failure, which the monitor learns of within this time.
constexpr Duration kExplanationWindow = 400ms;

}  // namespace

bool Stall::is_overdue(Monitor& monitor, Clock::time_point now, Duration timeout, const GpuWait* on_gpu) {
  const Duration period = monitor.waits_for_late_ranks() ? timeout / kReviewsPerTimeout : timeout;
  // The window starts with the roll call, so a rank that was itself stopped hears the others before it blames any.
  const Duration window = std::clamp(period / 2, kMinRollCallWindow, kRollCallWindow);
  if (!roll_call_ends_ && now - judged_ >= period - window) {
    roll_call_ends_ = Deadline::after(window);
    monitor.call_roll();
  }
  if (!roll_call_ends_ || !roll_call_ends_->passed() || now - judged_ < period) return false;
  if (monitor.waits_for_late_ranks() && monitor.is_held_by_late_ranks(on_gpu)) excused_ = now;
  if (now - excused_ >= timeout) return true;
  judged_ = now;
  roll_call_ends_.reset();
  return false;
}

void Stall::note_closed_link(Monitor& monitor, int rank, int peer, const Call& call, const std::string& cause) {
  if (!explanation_due_) explanation_due_ = Deadline::after(kExplanationWindow);
  if (!explanation_due_->passed()) return;
  if (monitor.has_left(peer)) {
    return monitor.fail({RW_ERROR_PEER_FAILED,
                         fmt::format("rank {} destroyed its communicator while {} still needed it",
                                     monitor.numbers()(peer), label(call)),
                         {peer},
                         call.number});
  }
  const auto [low, high] = std::minmax(rank, peer);
  monitor.fail({RW_ERROR_LINK,
                fmt::format("the link between rank {} and rank {} closed during {}: {}", monitor.numbers()(low),
                            monitor.numbers()(high), label(call), cause),
                {low, high},
                call.number});
}

}  // namespace rw::monitor
