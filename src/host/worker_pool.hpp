// The threads that share the copies and folds of large messages with the caller. A process has one set of them.
//
// A caller *engages* the pool, hands it jobs, and releases it. Workers spin only while they are engaged, and otherwise
// sleep. Each has a cache line of its own through which it gets its piece of a job, so a hand-over moves one line to
// each worker and back, with no lock and no system call. The caller does any piece that its worker has not begun, so
// a worker that is still waking up, or has lost its CPU, delays nobody.
#pragma once

#include <sched.h>
#include <semaphore.h>

#include <array>
#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "plan/cpus.hpp"
#include "util/cache_lines.hpp"

namespace rw::host {

class WorkerPool {
 public:
  /// While one of these lives, the pool uses no more cores than it lists. The threads end with the last of them.
  using Limit = std::shared_ptr<const plan::CpuShare>;

  static WorkerPool& of_process();

  /// Communicators that were made apart know nothing of each other's ranks, so the share of fewest cores holds for all.
  Limit limit_to(plan::CpuShare share);

  /// Wakes workers, and returns how many threads will work, the caller's included. Above 1, the same thread must call
  /// release(). It is 1 if another thread has the pool, or if no worker can be started.
  std::size_t engage(std::size_t max_threads);
  void release();

  /// Calls `job(piece)` for each piece below `pieces`, which is at most what engage() gave, and waits for them all.
  template <class Job>
  void run(std::size_t pieces, const Job& job) {
    run(pieces, &job, [](const void* erased, std::size_t piece) { (*static_cast<const Job*>(erased))(piece); });
  }

 private:
  using Function = void (*)(const void* job, std::size_t piece);
  using CpuMask = std::array<cpu_set_t, 8>;

  enum class State : std::uint8_t { kIdle, kPosted, kRunning };

  struct alignas(2 * kCacheLineBytes) Worker {
    std::atomic<State> state = State::kIdle;
    std::atomic<bool> is_engaged = false;
    const void* job = nullptr;
    Function function = nullptr;
    sem_t wake{};
    std::thread thread;

    bool take_piece();
  };

  void run(std::size_t pieces, const void* job, Function function);
  void work(Worker& worker, std::size_t piece);
  bool start_worker();
  bool bind_workers(const CpuMask& cpus);
  void stop_workers();

  std::array<Worker, plan::kMaxThreads - 1> workers_;
  std::atomic<bool> is_stopping_ = false;

  /// Held from engage() to release(). It guards all that follows.
  std::mutex mutex_;
  std::list<plan::CpuShare> limits_;
  std::size_t started_ = 0;
  std::size_t bound_ = 0;  ///< How many workers have `mask_` as their affinity.
  CpuMask mask_{};
  bool has_failed_to_start_ = false;
};

}  // namespace rw::host
