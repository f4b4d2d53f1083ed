#include "observer/cycles.hpp"

#include <fmt/ranges.h>

#include <set>

#include "observer/parked_threads.hpp"

namespace rw::observer {
namespace {

using namespace std::chrono_literals;

constexpr Duration kFirstSearch = 100ms;
constexpr Duration kSearchInterval = 250ms;

/// A rank that one group releases may destroy the next, so all of a cycle's groups hear of it before any fails.
constexpr Duration kVerdictDelay = 150ms;

/// Whether nothing but another rank's call can let the caller go on.
bool is_binding(const monitor::Wait& wait) {
  return wait.is_blocking && (wait.needs_match || monitor::needs_everyone(wait.call.signature));
}

bool has_made_match(monitor::Monitor& monitor, const CycleStep& step) {
  using enum algorithms::Collective;
  const monitor::Activity& activity = monitor.activity();
  const algorithms::Collective kind = step.call.signature.collective();
  if (!algorithms::is_point_to_point(kind)) return monitor.log().count() >= step.call.number;
  return (kind == kSend && activity.is_listening()) ||
         activity.started(algorithms::line_of(kind == kSend ? kRecv : kSend, step.rank)) >= step.call.number;
}

CycleStep step_of(const Group& group, const monitor::Wait& wait, bool only_passes_on = false) {
  monitor::Monitor& monitor = group.monitor();
  const RankNumbers& numbers = monitor.numbers();
  return {group.id(),     monitor.rank(),          wait.peer,          wait.call,
          only_passes_on, numbers(monitor.rank()), numbers(wait.peer), monitor.name()};
}

std::uint64_t key_of(const CycleStep& step) { return mix(step.group, step.rank); }

/// The wait that keeps this rank from making any call on `group`.
std::optional<CycleStep> hindrance_of(std::span<Job* const> jobs, const Group& group) {
  if (const monitor::Wait own = group.monitor().waits().on_host; is_binding(own)) return step_of(group, own);
  const monitor::Activity::Thread caller = group.monitor().activity().latest_caller();
  for (const Job* job : jobs) {
    for (const Group* other : job->groups()) {
      if (other->monitor().activity().latest_caller() != caller) continue;
      const monitor::Monitor::Waits waits = other->monitor().waits();
      // The application may have handed the communicator to a thread that is on its way.
      if (is_binding(waits.on_host) && are_other_threads_parked(waits.blocked_thread))
        return step_of(*other, waits.on_host);
    }
  }
  return std::nullopt;
}

Error verdict_for(std::uint64_t group, const std::vector<CycleStep>& steps) {
  constexpr std::size_t kMaxTold = 8;
  const bool has_one_group = std::ranges::count(steps, group, &CycleStep::group) == std::ssize(steps);
  std::vector<CycleStep> waits;
  for (const CycleStep& step : steps) {
    if (!step.only_passes_on || waits.empty()) waits.push_back(step);
    waits.back().peer = step.peer;
    waits.back().job_peer = step.job_peer;
  }
  std::ranges::rotate(waits, std::ranges::min_element(waits, {}, &CycleStep::job_rank));
  std::set<int> ranks;
  std::vector<std::string> clauses;
  std::uint64_t call = 0;
  for (const CycleStep& wait : waits) {
    if (wait.group == group) ranks.insert({wait.rank, wait.peer});
    if (wait.group == group && call == 0) call = wait.call.number;
    if (clauses.size() == kMaxTold) continue;
    clauses.push_back(fmt::format("rank {} waits for rank {} in call #{}{}, {}", wait.job_rank, wait.job_peer,
                                  wait.call.number, has_one_group ? "" : " of " + wait.group_name,
                                  describe(wait.call.signature)));
  }
  if (waits.size() > kMaxTold) clauses.push_back(fmt::format("{} more ranks close the cycle", waits.size() - kMaxTold));
  return {RW_ERROR_MISMATCH,
          waits.size() == 1 && has_one_group
              ? fmt::format("deadlock: {}; a send to oneself and its receive belong in a group", clauses.front())
              : fmt::format("mismatch: {}", fmt::join(clauses, ", while ")),
          {ranks.begin(), ranks.end()},
          call};
}

/// Sends the letter along its current step, which is a wait of this process.
void send_along(std::span<Job* const> jobs, Letter letter, Clock::time_point now) {
  const CycleStep step = letter.steps[letter.step];
  Group* const group = find_group(jobs, step.group, step.rank);
  if (group == nullptr) return;
  if (letter.kind == Letter::Kind::kCycleFound && !group->verdict) {
    group->verdict = verdict_for(step.group, letter.steps);
    group->verdict_due = now + kVerdictDelay;
  }
  follow_cycle(jobs, *group, std::move(letter), now);
}

}  // namespace

Group* find_group(std::span<Job* const> jobs, std::uint64_t id, int rank) {
  for (const Job* job : jobs) {
    for (Group* group : job->groups()) {
      if (group->id() == id && group->monitor().rank() == rank) return group;
    }
  }
  return nullptr;
}

void search_for_cycles(std::span<Job* const> jobs, Clock::time_point now) {
  for (const Job* job : jobs) {
    for (Group* group : job->groups()) {
      if (group->verdict && now >= group->verdict_due) {
        group->monitor().fail(*group->verdict);
        group->verdict.reset();
      }
      if (now < group->next_search) continue;
      const monitor::Monitor::Waits waits = group->monitor().waits();
      if (!is_binding(waits.on_host) || waits.host_waited < kFirstSearch) continue;
      group->next_search = now + kSearchInterval;
      send_along(jobs, {.kind = Letter::Kind::kCycleSearch, .steps = {step_of(*group, waits.on_host)}}, now);
    }
  }
}

void follow_cycle(std::span<Job* const> jobs, Group& group, Letter letter, Clock::time_point now) {
  monitor::Monitor& monitor = group.monitor();
  if (letter.step >= letter.steps.size()) return;
  const CycleStep last = letter.steps[letter.step];
  const auto is_rank = [&](int rank) { return rank >= 0 && rank < monitor.size(); };
  if (!is_rank(last.rank) || !is_rank(last.peer)) return;
  if (last.peer != monitor.rank()) return monitor.post(last.peer, encode(letter), false);
  ++letter.step;
  if (letter.kind == Letter::Kind::kCycleFound) {
    if (letter.step < letter.steps.size()) send_along(jobs, std::move(letter), now);
    return;
  }

  // In this order: a rank that has not made the call now, had not made it when it was seen in that wait.
  std::optional<CycleStep> next = hindrance_of(jobs, group);
  if (has_made_match(monitor, last)) {
    const monitor::Wait own = monitor.waits().on_host;
    if (!monitor::needs_everyone(last.call.signature) || own.peer < 0 || own.call != last.call) return;
    next = step_of(group, own, true);
  }
  if (!next) return;
  const CycleStep& first = letter.steps.front();
  if (!next->only_passes_on && key_of(*next) == key_of(first) && next->call == first.call && next->peer == first.peer) {
    letter.kind = Letter::Kind::kCycleFound;
    letter.step = 0;
    return send_along(jobs, std::move(letter), now);
  }
  const bool has_been_here = std::ranges::count(letter.steps, key_of(*next), key_of) != 0;
  if (has_been_here || (!next->only_passes_on && key_of(*next) < key_of(first))) return;
  letter.steps.push_back(std::move(*next));
  send_along(jobs, std::move(letter), now);
}

}  // namespace rw::observer
