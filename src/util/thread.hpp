#pragma once

#include <pthread.h>

#include <csignal>
#include <deque>
#include <functional>
#include <future>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <thread>
#include <utility>
#include "util/deadline.hpp"
#include "util/status.hpp"

namespace rw {

/// What start_thread() throws at a limit on threads.
struct NoThread : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Runs `body`, which gives a Status or a Result, with that limit as its failure.
template <class Body>
std::invoke_result_t<Body&> unless_out_of_threads(Body body) try {
  return body();
} catch (const NoThread& limit) {
  return Error{RW_ERROR_SYSTEM, limit.what()};
}

/// Starts a library thread. It takes no signals, which belong to the application.
template <class Body>
std::thread start_thread(const char* name, Body body) try {
  struct SignalsBlocked {
    SignalsBlocked() {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
    sigset_t before{};
  } const while_starting;
  return std::thread([name, body = std::move(body)] {
    pthread_setname_np(pthread_self(), name);
    body();
  });
} catch (const std::system_error& error) {
  throw NoThread(system_error("start a thread", error.code().value()).message +
                 " (see `ulimit -u`, the cgroup's pids.max, and `ulimit -v` for its stack)");
}

// A call into a vendor's library has no deadline of its own, and one that is wedged never returns.

/// Runs `work` on a thread of its own. Gives nothing, and leaves the thread behind, once `deadline` passes or
/// `is_pointless` says so. `work` must therefore own all that it touches.
template <class Work, class Value = std::invoke_result_t<Work&>>
std::optional<Value> call_with_timeout(const char* thread_name, Deadline deadline, Work work,
                                       const std::function<bool()>& is_pointless = {}) {
  // The work is moved into a local, so that what it owns is also released before the deadline.
  const auto task = std::make_shared<std::packaged_task<Value()>>(
      [held = std::function<Value()>(std::move(work))]() mutable { return std::exchange(held, nullptr)(); });
  std::future<Value> outcome = task->get_future();
  std::thread thread = start_thread(thread_name, [task] { (*task)(); });
  while (outcome.wait_for(deadline.at_most(std::chrono::milliseconds(50)).left()) == std::future_status::timeout) {
    if (!deadline.passed() && !(is_pointless && is_pointless())) continue;
    thread.detach();
    return std::nullopt;
  }
  thread.join();
  return outcome.get();
}

/// Runs jobs that wait, each on a thread that ends once no job is left. The destructor waits for those that have begun.
class Workers {
 public:
  Workers(const char* name, std::size_t max_threads) : name_(name), max_threads_(max_threads) {}

  ~Workers() {
    {
      const std::lock_guard lock(mutex_);
      jobs_.clear();
    }
    for (Worker& worker : workers_) worker.thread.join();
  }

  /// A job that throws, for want of memory, is dropped, and whoever waits for it meets a deadline. Fails if there is
  /// no thread to run it, and none can be started.
  template <class Job>
  Status run(Job job) {
    const std::lock_guard lock(mutex_);
    workers_.remove_if([](Worker& worker) { return worker.is_done && (worker.thread.join(), true); });
    jobs_.emplace_back(std::move(job));
    if (workers_.size() == max_threads_) return {};
    Status started = unless_out_of_threads([&] {
      std::list<Worker> fresh(1);
      fresh.front().thread = start_thread(name_, [this, &worker = fresh.front()] { work(worker); });
      workers_.splice(workers_.end(), fresh);
      return Status();
    });
    if (!workers_.empty()) return {};
    jobs_.clear();
    return started;
  }

 private:
  struct Worker {
    std::thread thread;
    bool is_done = false;
  };

  void work(Worker& worker) {
    std::unique_lock lock(mutex_);
    while (!jobs_.empty()) {
      std::packaged_task<void()> job = std::move(jobs_.front());
      jobs_.pop_front();
      lock.unlock();
      std::exchange(job, {})();
      lock.lock();
    }
    worker.is_done = true;
  }

  const char* name_;
  const std::size_t max_threads_;
  std::mutex mutex_;
  std::deque<std::packaged_task<void()>> jobs_;
  std::list<Worker> workers_;
};

}  // namespace rw
