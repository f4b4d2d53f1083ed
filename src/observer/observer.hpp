// A process's one thread that looks across its communicators. It samples what their callers do, answers `rankwire
// status`, warns of long waits, finds cycles of waits, and keeps the RunClock.
//
// It calls monitors under its own lock, so a monitor may only deliver() to it.
#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "util/deadline.hpp"
#include "util/fd.hpp"
#include "util/status.hpp"

namespace rw::observer {

class Job;

class Observer {
 public:
  /// It runs for as long as any result is held.
  static Result<std::shared_ptr<Observer>> of_process();

  explicit Observer(Fd wake);
  ~Observer();

  struct Adoption {
    std::shared_ptr<Job> job;
    std::vector<int> numbers;
  };
  /// The largest sound job of this process in which each of these processes is one rank, and which rank.
  Adoption find_job(std::span<const std::uint64_t> processes);

  /// This process's wait for the other ranks of a new communicator, for as long as it lives.
  class Meeting {
   public:
    Meeting(Observer& observer, int ranks);
    Meeting(const Meeting&) = delete;
    Meeting& operator=(const Meeting&) = delete;
    ~Meeting();

    const int size;
    const Clock::time_point since = RunClock::now();

   private:
    Observer& observer_;
  };
  /// The oldest, or null. For the observer's own thread.
  const Meeting* meeting() const { return meetings_.empty() ? nullptr : meetings_.front(); }

  /// Runs `body(jobs)` while the thread does not look.
  void change(const auto& body) {
    const std::lock_guard lock(mutex_);
    body(jobs_);
    wake();
  }

  struct Mail {
    std::uint64_t group;
    int rank;
    int neighbour;
    std::string letter;
  };
  void deliver(Mail mail);

 private:
  void wake() const;
  void run();
  bool look(bool has_events);
  void read_mail(Clock::time_point now);

  const Fd wake_;
  std::mutex mail_mutex_;
  std::vector<Mail> mail_;

  std::mutex mutex_;  ///< Guards what follows, and all that the jobs and their groups hold.
  std::vector<Job*> jobs_;
  std::vector<const Meeting*> meetings_;
  Clock::time_point next_review_;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace rw::observer
