#pragma once

#include <deque>
#include <functional>
#include <future>
#include <list>
#include <mutex>

#include "util/thread.hpp"

namespace rw {

/// Runs jobs that wait, each on a thread that ends once no job is left. The destructor waits for those that have begun.
class Workers {
 public:
  Workers(const char* name, std::size_t most_threads) : name_(name), most_threads_(most_threads) {}

  ~Workers() {
    {
      const std::lock_guard lock(mutex_);
      jobs_.clear();
    }
    for (Worker& worker : workers_) worker.thread.join();
  }

  /// A job that throws, for want of memory, is dropped, and whoever waits for it meets a deadline.
  template <class Job>
  void run(Job job) {
    const std::lock_guard lock(mutex_);
    workers_.remove_if([](Worker& worker) { return worker.is_done && (worker.thread.join(), true); });
    jobs_.emplace_back(std::move(job));
    if (workers_.size() == most_threads_) return;
    std::list<Worker> fresh(1);
    fresh.front().thread = start_thread(name_, [this, &worker = fresh.front()] { work(worker); });
    workers_.splice(workers_.end(), fresh);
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
  const std::size_t most_threads_;
  std::mutex mutex_;
  std::deque<std::packaged_task<void()>> jobs_;
  std::list<Worker> workers_;
};

}  // namespace rw
