#include "observer/group.hpp"

#include "observer/job.hpp"

namespace rw::observer {
namespace {

/// Up to here every rank lists a group's members. Above it a few do, in case some are stopped.
constexpr int kMaxListedByAll = 32;
constexpr int kListers = 4;

/// In samples, so that the awaited peer of long ago is forgotten.
constexpr int kMaxMajority = 200;

}  // namespace

Group::Group(Job& job, monitor::Monitor& monitor, std::uint64_t id, bool is_whole)
    : job_(job), monitor_(monitor), id_(id), is_whole_(is_whole) {
  job_.add(*this);
}

Group::~Group() { job_.remove(*this); }

bool Group::sample(Clock::time_point now, double elapsed) {
  const monitor::Activity& activity = monitor_.activity();
  const bool is_waiting = activity.is_waiting(now);
  const std::uint64_t collectives = monitor_.log().count();
  const std::uint64_t moves = collectives + activity.moves();
  if (moves != moves_seen_ || is_waiting != is_waiting_) changed_ = now;
  moves_seen_ = moves;
  is_waiting_ = is_waiting;
  if (!is_waiting) return false;
  waited_.add(elapsed);
  const std::optional<monitor::Activity::Transfer> transfer = activity.latest_transfer(collectives);
  const int awaited = transfer ? monitor_.numbers()(transfer->peer) : GroupReport::kCollectives;
  if (majority_ == 0) mostly_awaits_ = awaited;
  majority_ = std::min(majority_ + (awaited == mostly_awaits_ ? 1 : -1), kMaxMajority);
  return true;
}

void Group::tick() {
  moves_.set(static_cast<double>(moves_seen_));
  moves_.tick();
  waited_.tick();
}

std::string Group::latest_call(const monitor::Heartbeat& heartbeat) const {
  const auto with_peer = [&](const monitor::Call& call, int peer) {
    const algorithms::Collective kind = call.signature.collective();
    if (!algorithms::is_point_to_point(kind)) return label(call);
    return fmt::format("{} {} rank {}", label(call), kind == algorithms::Collective::kSend ? "to" : "from",
                       monitor_.numbers()(peer));
  };
  if (const monitor::Wait& wait = heartbeat.wait; wait.occupies_caller())
    return wait.is_from_anyone ? "recv from any rank" : with_peer(wait.call, wait.peer);
  if (!heartbeat.gpu.waits.empty()) return label(heartbeat.gpu.waits.front());
  if (const auto transfer = monitor_.activity().latest_transfer(heartbeat.calls)) {
    const auto kind = transfer->is_send ? algorithms::Collective::kSend : algorithms::Collective::kRecv;
    return with_peer({transfer->number, monitor::Signature::of(kind, 0, RW_U8)}, transfer->peer);
  }
  const std::vector<monitor::LoggedCall> latest = monitor_.log().latest(1);
  return latest.empty() ? "" : label(latest.back().call);
}

GroupReport Group::report(const Trace& time, Clock::time_point now) const {
  const monitor::Monitor::Waits waits = monitor_.waits();
  GroupReport report{.id = id_,
                     .name = monitor_.name(),
                     .heartbeat = monitor_.report(),
                     .relays = monitor_.numbers().of(monitor_.awaited_relays()),
                     .is_in_call = is_waiting_ || waits.longest() > Duration(),
                     .seconds = to_seconds(std::max(now - changed_, waits.longest())),
                     .host_waited = to_seconds(waits.host_waited),
                     .gpu_waited = to_seconds(waits.gpu_waited),
                     .waited = waited_.shares_of(time),
                     .moved = moves_.has_grown(),
                     .has_graphs = monitor_.activity().has_graphs(),
                     .mostly_awaits = mostly_awaits_};
  report.call = latest_call(report.heartbeat);
  const int size = monitor_.size();
  if (size <= kMaxListedByAll || monitor_.rank() % (size / kListers) == 0) {
    for (int rank = 0; rank < size; ++rank) report.members.push_back(monitor_.numbers()(rank));
  }
  if (monitor_.has_failed()) {
    report.failure = monitor_.failure();
    report.failure.ranks = monitor_.numbers().of(report.failure.ranks);
  }
  return report;
}

}  // namespace rw::observer
