#include "host/watchdog.hpp"

namespace rw::host {

Duration Watchdog::note_stall(const monitor::Wait& wait, transport::Link& link) {
  const Clock::time_point now = RunClock::now();
  if (!stall_) stall_.emplace(now);
  const Duration waited = stall_->length(now);
  if (waited < monitor::Stall::kNotable) return waited;

  if (published_ != wait) {
    published_ = wait;
    monitor_.set_wait(wait);
  }
  if (const std::string cause = link.why_closed(); !cause.empty())
    stall_->note_closed_link(monitor_, rank_, wait.peer, wait.call, cause);
  if (stall_->is_overdue(monitor_, now, timeout_)) monitor_.time_out(timeout_);
  return waited;
}

void Watchdog::end_stall() {
  if (published_) monitor_.set_wait({});
  published_.reset();
  stall_.reset();
}

}  // namespace rw::host
