#include "observer/job.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <set>

namespace rw::observer {
namespace {

using namespace std::chrono_literals;

/// Calls that last this long, or lie this far apart, need few samples.
constexpr Duration kIdleAfter = 1s;

/// A wait this short would have ended by itself, and a group need not fail for it.
constexpr Duration kReleasedAfter = 300ms;

}  // namespace

Job::Job(std::shared_ptr<Observer> observer, const Setup& setup)
    : observer_(std::move(observer)),
      roster_(std::make_shared<const monitor::Roster>(setup.card.roster)),
      rank_(setup.rank),

      is_crowded_(setup.is_crowded),
      schedule_(::open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC)),
      surveyor_(roster_->id, rank_, roster_->size(), *this),
      warner_(*roster_, rank_, surveyor_) {
  if (const Status opened = endpoint_.open(setup.card, rank_); !opened.ok())
    setup.log.write(LogLevel::kWarn, fmt::format("`rankwire status` cannot ask rank {}: {}", rank_, opened.message()));
  observer_->change([&](std::vector<Job*>& jobs) { jobs.push_back(this); });
}

Job::~Job() {
  observer_->change([&](std::vector<Job*>& jobs) { std::erase(jobs, this); });
}

void Job::add(Group& group) {
  observer_->change([&](auto&) { groups_.push_back(&group); });
}

void Job::remove(Group& group) {
  observer_->change([&](auto&) { std::erase(groups_, &group); });
}

std::function<void(int, std::string)> Job::mailbox(std::uint64_t group, int rank) const {
  return [observer = observer_, group, rank](int neighbour, std::string letter) {
    observer->deliver({group, rank, neighbour, std::move(letter)});
  };
}

void Job::note(const std::vector<Notice>& notices, bool speaks) {
  for (const Notice& notice : notices) {
    bool is_news = false;
    Log log;
    observer_->change([&](auto&) {
      is_news = std::ranges::count(notices_, notice.subject, &Notice::subject) == 0;
      if (is_news) notices_.push_back(notice);
      if (is_news && speaks) own_notices_.push_back(notice);
      log = warner_.log();
    });
    if (is_news && speaks) log.write(LogLevel::kWarn, notice.text);
  }
}

void Job::log_as_well(Log log, Duration warn_after) {
  observer_->change([&](auto&) { warner_.log_as_well(log, warn_after); });
}

bool Job::has_whole_group() const { return std::ranges::any_of(groups_, &Group::is_whole); }

void Job::admit(bootstrap::Connection client) {
  observer_->change([&](auto&) { endpoint_.admit(std::move(client), has_whole_group()); });
}

bool Job::sample(Clock::time_point now) {
  const double elapsed = to_seconds(now - std::exchange(sampled_, now));
  bool is_waiting = false;
  bool is_lively = surveyor_.is_asking();
  for (Group* group : groups_) {
    is_waiting |= group->sample(now, elapsed);
    is_lively |= now - group->latest_change() < kIdleAfter;
  }
  time_.add(elapsed);
  if (is_waiting) waited_.add(elapsed);
  if (now >= next_tick_) {
    next_tick_ = std::max(next_tick_ + kTick, now);
    tick();
  }
  return is_lively;
}

void Job::tick() {
  std::array<char, 80> text{};
  if (::pread(schedule_.get(), text.data(), text.size() - 1, 0) > 0) {
    char* second = nullptr;
    running_.set(static_cast<double>(std::strtoull(text.data(), &second, 10)) / 1e9);
    starved_.set(static_cast<double>(std::strtoull(second, nullptr, 10)) / 1e9);
  } else if (is_crowded_) {
    starved_ = time_;  // Unknown, so no lateness is put down to the rank.
  }
  for (Trace* trace : {&time_, &waited_, &running_, &starved_}) trace->tick();
  for (Group* group : groups_) group->tick();
}

void Job::review(Clock::time_point now) {
  Duration longest = {};
  warner_.begin_review();
  for (const Group* group : groups_) {
    const Duration waited = group->monitor().waits().longest();
    warner_.note_wait(waited, now);
    longest = std::max(longest, waited);
  }
  if (const Observer::Meeting* const meeting = observer_->meeting()) warner_.note_wait(now - meeting->since, now);
  warner_.end_review(now);
  if (longest >= kReleasedAfter) release_for_shrink();
}

/// A shrink waits for every rank that is alive, so one that waits in another group would be left out at the timeout.
void Job::release_for_shrink() const {
  for (const Group* failed : groups_) {
    monitor::Monitor& shrunk = failed->monitor();
    const std::optional<int> caller = shrunk.has_failed() ? shrunk.awaited_in_shrink_by() : std::nullopt;
    if (!caller) continue;
    for (const Group* group : groups_) {
      monitor::Monitor& monitor = group->monitor();
      const bool is_concerned =
          failed->is_whole() || monitor.activity().latest_caller() == shrunk.activity().latest_caller();
      if (!is_concerned || monitor.waits().longest() < kReleasedAfter) continue;
      monitor.fail(make_error(RW_ERROR_ABORTED,
                              "rank {} called rw_comm_shrink on {}, which needs the ranks that wait here",
                              shrunk.numbers()(*caller), shrunk.name()));
    }
  }
}

void Job::hear(const Group& group, int neighbour, Letter letter, Clock::time_point now) {
  if (surveyor_.hear(group.monitor().numbers()(neighbour), letter, now)) warner_.hear(letter, now);
}

void Job::serve(bool has_events, Clock::time_point now) {
  endpoint_.serve(has_events, has_whole_group());
  if (endpoint_.is_asked() && !surveyor_.is_asking()) surveyor_.ask(Letter::Kind::kQuestion, now);
  std::optional<std::vector<RankReport>> reports = surveyor_.advance(now);
  if (!reports) return;
  const Survey survey{*roster_, is_crowded_, notices_, std::move(*reports)};
  endpoint_.answer(survey);
  warner_.conclude(survey, now);
  review(now);  // or clients that ask without pause would keep the warner from its turn
}

std::map<int, Job::Neighbour> Job::neighbours() const {
  std::map<int, Neighbour> all;
  for (const Group* group : groups_) {
    monitor::Monitor& monitor = group->monitor();
    for (const int rank : monitor.contacts().connected)
      all.try_emplace(monitor.numbers()(rank), Neighbour{&monitor, rank});
  }
  return all;
}

void Job::tell_neighbours(const Letter& letter, int except) {
  const std::string bytes = encode(letter);
  for (const auto& [rank, neighbour] : neighbours()) {
    if (rank != except) neighbour.monitor->post(neighbour.rank, bytes, false);
  }
}

void Job::tell(int neighbour, const Letter& letter) {
  const std::map<int, Neighbour> all = neighbours();
  if (const auto found = all.find(neighbour); found != all.end())
    found->second.monitor->post(found->second.rank, encode(letter), true);
}

RankReport Job::own_report() {
  RankReport report{.rank = rank_,
                    .warning = warner_.warning(),
                    .notices = own_notices_,
                    .waited = waited_.shares_of(time_),
                    .running = running_.shares_of(time_),
                    .starved = starved_.shares_of(time_)};
  if (const Observer::Meeting* const meeting = observer_->meeting()) {
    report.meeting_size = meeting->size;
    report.meeting_seconds = to_seconds(sampled_ - meeting->since);
  }
  std::set<int> stopped;
  std::set<int> left;
  std::set<int> dead;
  for (const Group* group : groups_) {
    report.groups.push_back(group->report(time_, sampled_));
    const monitor::Monitor::Contacts contacts = group->monitor().contacts();
    const RankNumbers& numbers = group->monitor().numbers();
    for (const int rank : contacts.stopped) stopped.insert(numbers(rank));
    for (const int rank : contacts.dead) dead.insert(numbers(rank));
    if (!group->is_whole() && has_whole_group()) continue;
    for (const int rank : contacts.left) left.insert(numbers(rank));
  }
  for (const auto& [rank, neighbour] : neighbours()) left.erase(rank);
  report.stopped = {stopped.begin(), stopped.end()};
  report.left = {left.begin(), left.end()};
  report.dead = {dead.begin(), dead.end()};
  return report;
}

}  // namespace rw::observer
