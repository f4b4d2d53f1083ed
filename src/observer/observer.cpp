#include "observer/observer.hpp"

#include <sys/eventfd.h>

#include <random>
#include <unordered_map>

#include "monitor/process_waits.hpp"
#include "observer/cycles.hpp"
#include "observer/job.hpp"
#include "util/thread.hpp"

namespace rw::observer {
namespace {

/// Samples come at random within this, so that they cannot keep step with the job.
constexpr int kMaxSampleMs = 9;
constexpr int kIdleMs = 50;
constexpr Duration kReviewInterval = std::chrono::milliseconds(40);

struct Instance {
  std::mutex mutex;
  std::weak_ptr<Observer> observer;
};

Instance& instance() {
  static Instance* const one = [] {  // never destroyed: a thread may need it while the process exits
    ::pthread_atfork([] { instance().mutex.lock(); }, [] { instance().mutex.unlock(); },
                     [] {
                       instance().observer.reset();  // The child has no such thread.
                       RunClock::forget_keepers();
                       instance().mutex.unlock();
                     });
    return new Instance;
  }();
  return *one;
}

}  // namespace

Result<std::shared_ptr<Observer>> Observer::of_process() {
  const std::lock_guard lock(instance().mutex);
  if (std::shared_ptr<Observer> running = instance().observer.lock()) return running;
  Fd wake(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!wake) return system_error("create an event descriptor");
  RW_ASSIGN(auto observer, unless_out_of_threads([&] { return Result(std::make_shared<Observer>(std::move(wake))); }));
  instance().observer = observer;
  return observer;
}

Observer::Observer(Fd wake) : wake_(std::move(wake)), thread_(start_thread("rw-observer", [this] { run(); })) {
  RunClock::add_keepers(+1);
}

Observer::~Observer() {
  RunClock::add_keepers(-1);
  change([&](auto&) { is_stopping_ = true; });
  thread_.join();
}

Observer::Meeting::Meeting(Observer& observer, int ranks) : size(ranks), observer_(observer) {
  observer_.change([&](auto&) { observer_.meetings_.push_back(this); });
}

Observer::Meeting::~Meeting() {
  observer_.change([&](auto&) { std::erase(observer_.meetings_, this); });
}

Observer::Adoption Observer::find_job(std::span<const std::uint64_t> processes) {
  const std::lock_guard lock(mutex_);
  Job* best = nullptr;
  std::vector<int> best_numbers;
  for (Job* job : jobs_) {
    const auto is_sound = [](const Group* group) { return group->is_whole() && !group->monitor().has_failed(); };
    const monitor::Roster& roster = *job->roster();
    if (std::ranges::none_of(job->groups(), is_sound) || (best != nullptr && best->roster()->size() >= roster.size()))
      continue;
    std::unordered_map<std::uint64_t, int> unclaimed;
    for (int rank = 0; rank < roster.size(); ++rank) unclaimed.emplace(roster.ranks[rank].process, rank);
    if (std::ssize(unclaimed) != roster.size()) continue;  // Its ranks are threads.
    std::vector<int> numbers;
    for (const std::uint64_t process : processes) {
      if (const auto entry = unclaimed.extract(process)) numbers.push_back(entry.mapped());
    }
    if (numbers.size() != processes.size()) continue;
    best = job;
    best_numbers = std::move(numbers);
  }
  // Its whole group holds it, and cannot go while we have the lock.
  return {best != nullptr ? best->shared_from_this() : nullptr, best_numbers};
}

void Observer::deliver(Mail mail) {
  const std::lock_guard lock(mail_mutex_);
  mail_.push_back(std::move(mail));
  if (mail_.size() == 1) wake();
}

void Observer::wake() const { ::eventfd_write(wake_.get(), 1); }

void Observer::run() {
  std::minstd_rand lots(static_cast<std::uint32_t>(monitor::process_id()));
  std::vector<pollfd> events;
  std::unique_lock lock(mutex_);
  for (bool has_events = false; !is_stopping_;) {
    int pause_ms = kIdleMs;
    try {
      if (look(has_events)) pause_ms = 1 + static_cast<int>(lots() % kMaxSampleMs);
      events.assign({{wake_.get(), POLLIN, 0}});
      for (const Job* job : jobs_) job->add_events(events);
    } catch (const std::bad_alloc&) {
      events.clear();  // Looking at a job must never end it.
    }
    lock.unlock();
    has_events = ::poll(events.data(), events.size(), pause_ms) > 0;
    lock.lock();
  }
}

/// True if some job is worth sampling often.
bool Observer::look(bool has_events) {
  if (eventfd_t count = 0; has_events) ::eventfd_read(wake_.get(), &count);
  const Clock::time_point now = RunClock::now();
  bool is_lively = false;
  for (Job* job : jobs_) is_lively |= job->sample(now);
  if (now >= next_review_) {
    next_review_ = now + kReviewInterval;
    for (Job* job : jobs_) job->review(now);
    search_for_cycles(jobs_, now);
  }
  read_mail(now);
  for (Job* job : jobs_) job->serve(has_events, now);
  return is_lively;
}

void Observer::read_mail(Clock::time_point now) {
  std::vector<Mail> all;
  {
    const std::lock_guard lock(mail_mutex_);
    all.swap(mail_);
  }
  for (const Mail& mail : all) {
    Group* const group = find_group(jobs_, mail.group, mail.rank);
    std::optional<Letter> letter = decode<Letter>(mail.letter);
    if (group == nullptr || !letter) continue;
    if (letter->kind == Letter::Kind::kCycleSearch || letter->kind == Letter::Kind::kCycleFound) {
      follow_cycle(jobs_, *group, std::move(*letter), now);
    } else {
      group->job().hear(*group, mail.neighbour, std::move(*letter), now);
    }
  }
}

}  // namespace rw::observer
