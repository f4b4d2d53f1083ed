#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <thread>

#include "util/deadline.hpp"

namespace rw::comm::device {

/// One thread of a process, which does a job for each of its communicators in turn. It runs only while there is one.
class Poller {
 public:
  /// It must not block. True if it found work.
  using Job = std::function<bool()>;
  /// How long to sleep after a round, when no job has found work for `idle`.
  using Nap = Duration (*)(Duration idle);

  /// The process's poller of that name. It is never destroyed, since communicators may outlive main().
  static Poller& named(const char* name, Nap nap);

  /// Keeps a job running. Once this has gone, the job is not.
  class Seat {
   public:
    Seat(Poller& poller, Job job);
    Seat(const Seat&) = delete;
    Seat& operator=(const Seat&) = delete;
    ~Seat();

    /// Work is coming, so the thread stops napping.
    void wake() const;

   private:
    Poller& poller_;
    std::list<Job>::iterator job_;
  };

  Poller(const char* name, Nap nap) : name_(name), nap_(nap) {}

 private:
  std::unique_lock<std::mutex> interrupt();
  void run(std::uint64_t shift);

  const char* const name_;
  const Nap nap_;
  std::atomic<int> interrupters_ = 0;  ///< A mutex alone would let a thread that never naps keep it for ever.
  std::atomic<bool> expects_work_ = false;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::list<Job> jobs_;
  std::uint64_t shift_ = 0;  ///< Counts the threads that have been told to end.
  std::thread thread_;
};

}  // namespace rw::comm::device
