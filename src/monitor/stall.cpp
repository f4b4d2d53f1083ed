#include "monitor/stall.hpp"

namespace rw::monitor {
namespace {

using namespace std::chrono_literals;

/// How long ranks have to answer a roll call. It is made this long before the deadline.
constexpr Duration kRollCallWindow = 1s;
constexpr Duration kMinRollCallWindow = 100ms;

/// A link usually closes because of some other failure, which the monitor learns of within this time.
constexpr Duration kExplanationWindow = 400ms;

}  // namespace

bool Stall::is_overdue(Monitor& monitor, Clock::time_point now, Duration timeout) {
  // The window starts with the roll call, so a rank that was itself stopped hears the others before it blames any.
  const Duration window = std::clamp(timeout / 2, kMinRollCallWindow, kRollCallWindow);
  if (!roll_call_ends_ && length(now) >= timeout - window) {
    roll_call_ends_ = Deadline::after(window);
    monitor.call_roll();
  }
  return roll_call_ends_ && roll_call_ends_->passed() && length(now) >= timeout;
}

void Stall::note_closed_link(Monitor& monitor, int rank, int peer, const Call& call, const std::string& cause) {
  if (!explanation_due_) explanation_due_ = Deadline::after(kExplanationWindow);
  if (!explanation_due_->passed()) return;
  if (monitor.has_left(peer)) {
    return monitor.fail({RW_ERROR_PEER_FAILED,
                         fmt::format("rank {} destroyed its communicator while {} still needed it", peer, label(call)),
                         {peer},
                         call.number});
  }
  const auto [low, high] = std::minmax(rank, peer);
  monitor.fail({RW_ERROR_LINK,
                fmt::format("the link between rank {} and rank {} closed during {}: {}", low, high, label(call), cause),
                {low, high},
                call.number});
}

}  // namespace rw::monitor
