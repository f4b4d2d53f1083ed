#include "dropin/sentinel.hpp"

#include "comm/device/watcher.hpp"
#include "dropin/real.hpp"

namespace rw::dropin {
namespace {

using namespace std::chrono_literals;

constexpr Duration kSentinelInterval = 50ms;

/// A peer's count is this old at most, so a call that is unmatched for less may well have been made.
constexpr Duration kOldestCount = 500ms;

/// What a rank sent before it went has arrived by then.
constexpr Duration kLastBytesArrive = 200ms;

/// The ranks of a sound job often end through _exit, within this time of each other.
constexpr Duration kJobEnds = 1s;

}  // namespace

Sentinel::Sentinel(monitor::Monitor& monitor)
    : monitor_(monitor), seat_(comm::device::Watcher::poller(), [this] { return look(); }) {}

void Sentinel::count_transfer(algorithms::Collective kind, int peer) {
  monitor::Activity& activity = monitor_.activity();
  const std::uint64_t number = activity.start(algorithms::line_of(kind, peer));
  activity.note_transfer({number, peer, kind == algorithms::Collective::kSend}, monitor_.log().count());
}

void Sentinel::tell_failure() const {
  if (!monitor_.has_failed() || is_silent_) return;
  const Error& failure = monitor_.failure();
  // A death fails each of the rank's communicators.
  const bool is_death = failure.code == RW_ERROR_PEER_FAILED;
  warn_once(is_death ? monitor_.numbers().name(failure.ranks) : failure.message, failure.message);
}

bool Sentinel::look() try {
  const Clock::time_point now = RunClock::now();
  if (now < next_look_) return false;
  next_look_ = now + kSentinelInterval;
  if (!monitor_.has_failed()) {
    infer_waits(now);
    end_waits_for_the_gone(now);
    return false;
  }
  if (!failed_since_) monitor_.clear_gpu_waits();
  failed_since_ = failed_since_.value_or(now);
  if (monitor_.failure().code == RW_ERROR_PEER_FAILED && now - *failed_since_ < kJobEnds) return false;
  tell_failure();
  next_look_ = Clock::time_point::max();
  return false;
} catch (const std::bad_alloc&) {
  return false;
}

void Sentinel::infer_waits(Clock::time_point now) {
  using enum algorithms::Collective;
  monitor::GpuProgress progress{.reached = collectives_.load(std::memory_order_relaxed)};
  std::map<int, monitor::GpuWait> unmatched;
  std::uint64_t fewest = progress.reached;
  for (const auto& [peer, heartbeat] : monitor_.heartbeats()) {
    if (heartbeat.gpu.reached < fewest) {
      fewest = heartbeat.gpu.reached;
      // The log does not reach far back, and then the latest call stands for those that the peer lacks.
      std::optional<monitor::LoggedCall> logged = monitor_.log().find(heartbeat.calls + 1);
      if (!logged) logged = monitor_.log().find(monitor_.log().count());
      unmatched[algorithms::kCollectivesLine] = {
          .call = {fewest + 1, logged ? logged->call.signature : monitor::Signature()}, .is_in_nccl = true};
    }
    for (const bool is_send : {false, true}) {
      const int line = algorithms::line_of(is_send ? kSend : kRecv, peer);
      const std::uint64_t own = monitor_.activity().started(line);
      if (own == 0) continue;
      progress.begun.push_back({peer, is_send, own});
      std::uint64_t theirs = 0;
      for (const monitor::GpuTransfer& begun : heartbeat.gpu.begun) {
        if (begun.peer == monitor_.rank() && begun.is_send != is_send) theirs = begun.number;
      }
      if (theirs >= own) continue;
      // NCCL buffers a small send, which then holds nothing up.
      unmatched[line] = {.call = {theirs + 1, monitor::Signature::of(is_send ? kSend : kRecv, 0, RW_U8)},
                         .peers = {peer},
                         .is_in_nccl = true,
                         .is_independent = is_send,
                         .transfers = {{peer, is_send, theirs + 1}}};
    }
  }
  std::erase_if(unmatched_, [&](const auto& old) {
    return !unmatched.contains(old.first) || unmatched[old.first].call.number != old.second.first.call.number;
  });
  for (const auto& [line, latest] : unmatched) {
    const auto& [wait, since] = unmatched_.try_emplace(line, latest, now).first->second;
    if (now - since >= kOldestCount) progress.waits.push_back(wait);
  }
  if (progress != published_) monitor_.set_inferred_progress(published_ = progress);
}

void Sentinel::end_waits_for_the_gone(Clock::time_point now) {
  std::optional<Error> failure;
  if (monitor_.waits().gpu_waited > Duration()) {
    const monitor::Monitor::Contacts contacts = monitor_.contacts();
    for (const monitor::GpuWait& wait : monitor_.report().gpu.waits) {
      for (const int peer : wait.is_in_nccl ? std::vector<int>() : wait.peers) {
        const bool is_dead = std::ranges::count(contacts.dead, peer) != 0;
        if (!is_dead && std::ranges::count(contacts.left, peer) == 0) continue;
        failure = {RW_ERROR_PEER_FAILED,
                   fmt::format("rank {} {}, and {} needs it", monitor_.numbers()(peer), is_dead ? "died" : "has left",
                               label(wait)),
                   {peer},
                   wait.call.number};
      }
    }
  }
  awaits_the_gone_since_ = failure ? std::optional(awaits_the_gone_since_.value_or(now)) : std::nullopt;
  if (failure && now - *awaits_the_gone_since_ >= kLastBytesArrive) monitor_.fail(std::move(*failure));
}

}  // namespace rw::dropin
