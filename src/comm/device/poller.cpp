#include "comm/device/poller.hpp"

#include <unistd.h>

#include <map>
#include <string>

#include "util/thread.hpp"

namespace rw::comm::device {

Poller& Poller::named(const char* name, Nap nap) {
  static std::mutex mutex;
  // A forked child has its parent's pollers, but not their threads.
  static auto* const all = new std::map<std::pair<pid_t, std::string>, Poller>;
  const std::lock_guard lock(mutex);
  return all->try_emplace({::getpid(), name}, name, nap).first->second;
}

std::unique_lock<std::mutex> Poller::interrupt() {
  ++interrupters_;
  std::unique_lock lock(mutex_);
  --interrupters_;
  return lock;
}

Poller::Seat::Seat(Poller& poller, Job job) : poller_(poller) {
  std::list<Job> own = {std::move(job)};
  job_ = own.begin();
  const std::unique_lock lock = poller.interrupt();
  if (poller.jobs_.empty())
    poller.thread_ = start_thread(poller.name_, [&poller, shift = poller.shift_] { poller.run(shift); });
  poller.jobs_.splice(poller.jobs_.end(), own);
}

Poller::Seat::~Seat() {
  std::unique_lock lock = poller_.interrupt();
  poller_.jobs_.erase(job_);
  if (!poller_.jobs_.empty()) return;
  ++poller_.shift_;
  std::thread ending = std::move(poller_.thread_);
  poller_.wake_.notify_all();
  lock.unlock();
  ending.join();
}

void Poller::Seat::wake() const {
  // Without the mutex a wake can be missed, which costs one nap.
  if (!poller_.expects_work_.exchange(true)) poller_.wake_.notify_all();
}

void Poller::run(std::uint64_t shift) {
  std::unique_lock lock(mutex_);
  for (Clock::time_point last_work = Clock::now(); shift == shift_;) {
    bool has_worked = expects_work_ && expects_work_.exchange(false);
    for (const Job& job : jobs_) has_worked |= job();
    const Clock::time_point now = Clock::now();
    if (has_worked) last_work = now;
    if (const Duration nap = nap_(now - last_work); nap > Duration::zero()) {
      wake_.wait_for(lock, nap);
    } else if (interrupters_ != 0) {
      lock.unlock();
      while (interrupters_ != 0) std::this_thread::yield();
      lock.lock();
    }
  }
}

}  // namespace rw::comm::device
