#include "host/worker_pool.hpp"

#include <algorithm>
#include <span>

#include "util/thread.hpp"

namespace rw::host {
namespace {

/// Spins until the condition holds, and now and then offers the CPU to a thread that the plan did not know of.
template <class Condition>
void spin_until(Condition condition) {
  constexpr unsigned kSpinsPerYield = 1024;
  for (unsigned spins = 1; !condition(); ++spins) spins % kSpinsPerYield == 0 ? std::this_thread::yield() : cpu_relax();
}

}  // namespace

WorkerPool& WorkerPool::of_process() {
  // Never destroyed: a communicator may outlive static objects. A forked child has none of the threads, and starts
  // afresh.
  static WorkerPool* const pool = [] {
    auto* const made = new WorkerPool;
    ::pthread_atfork(nullptr, nullptr, [] { std::construct_at(&of_process()); });
    return made;
  }();
  return *pool;
}

WorkerPool::Limit WorkerPool::limit_to(plan::CpuShare share) {
  std::unique_lock lock(mutex_);
  const auto entry = limits_.insert(limits_.end(), std::move(share));
  lock.unlock();
  return {&*entry, [this, entry](const plan::CpuShare*) {
            const std::lock_guard held(mutex_);
            limits_.erase(entry);
            if (limits_.empty()) stop_workers();
          }};
}

std::size_t WorkerPool::engage(std::size_t max_threads) {
  std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return 1;

  // The application may have narrowed its affinity since start-up.
  CpuMask allowed{};
  CpuMask cpus{};
  ::sched_getaffinity(0, sizeof allowed, allowed.data());
  for (const int cpu : std::ranges::min_element(limits_, {}, &plan::CpuShare::cores)->cpus) {
    if (CPU_ISSET_S(cpu, sizeof allowed, allowed.data())) CPU_SET_S(cpu, sizeof cpus, cpus.data());
  }
  const auto cores = static_cast<std::size_t>(CPU_COUNT_S(sizeof cpus, cpus.data()));
  std::size_t threads = std::min({max_threads, cores, plan::kMaxThreads});
  while (started_ + 1 < threads && start_worker()) ++started_;
  threads = std::min(threads, started_ + 1);
  if (threads < 2 || !bind_workers(cpus)) return 1;

  for (Worker& worker : std::span(workers_).first(threads - 1)) {
    worker.is_engaged.store(true, std::memory_order_relaxed);  // publishes nothing; the semaphore orders it
    ::sem_post(&worker.wake);
  }
  lock.release();  // NOLINT(bugprone-unused-return-value): release() unlocks it
  return threads;
}

void WorkerPool::release() {
  for (Worker& worker : std::span(workers_).first(started_)) worker.is_engaged.store(false, std::memory_order_relaxed);
  mutex_.unlock();
}

/// Acquire; its partner is the release that posts the piece, and it protects the job and all that the job reads.
bool WorkerPool::Worker::take_piece() {
  State posted = State::kPosted;
  return state.load(std::memory_order_relaxed) == posted &&
         state.compare_exchange_strong(posted, State::kRunning, std::memory_order_acquire, std::memory_order_relaxed);
}

void WorkerPool::run(std::size_t pieces, const void* job, Function function) {
  const std::span workers = std::span(workers_).first(pieces - 1);
  for (Worker& worker : workers) {
    worker.job = job;
    worker.function = function;
    worker.state.store(State::kPosted, std::memory_order_release);
  }
  function(job, 0);
  for (const Worker& worker : workers) __builtin_prefetch(&worker.state);
  for (std::size_t i = 0; i < workers.size(); ++i) {
    if (!workers[i].take_piece()) continue;
    function(job, i + 1);
    workers[i].state.store(State::kIdle, std::memory_order_relaxed);
  }
  // This wait has no deadline: a piece waits for nothing, and the call may not return while one is being written.
  for (const Worker& worker : workers)
    spin_until([&] { return worker.state.load(std::memory_order_acquire) == State::kIdle; });
}

void WorkerPool::work(Worker& worker, std::size_t piece) {
  const auto is_engaged = [&] { return worker.is_engaged.load(std::memory_order_relaxed); };
  while (::sem_wait(&worker.wake) != 0 || !is_stopping_.load(std::memory_order_relaxed)) {
    while (is_engaged()) {
      spin_until([&] { return worker.state.load(std::memory_order_relaxed) == State::kPosted || !is_engaged(); });
      if (!worker.take_piece()) continue;
      worker.function(worker.job, piece);
      // Release; its partner is the acquire at the end of run(), and it protects all that the piece read and wrote.
      worker.state.store(State::kIdle, std::memory_order_release);
    }
  }
}

bool WorkerPool::start_worker() {
  if (has_failed_to_start_) return false;
  Worker& worker = workers_[started_];
  ::sem_init(&worker.wake, 0, 0);
  try {
    worker.thread = start_thread("rw-worker", [this, &worker, piece = started_ + 1] { work(worker, piece); });
  } catch (const std::exception&) {
    ::sem_destroy(&worker.wake);
    has_failed_to_start_ = true;
  }
  return !has_failed_to_start_;
}

/// Each may use all of the CPUs, so that the kernel can keep them off the one that the caller is on.
bool WorkerPool::bind_workers(const CpuMask& cpus) {
  if (!CPU_EQUAL_S(sizeof cpus, cpus.data(), mask_.data())) bound_ = 0;
  mask_ = cpus;
  for (; bound_ < started_; ++bound_) {
    if (::pthread_setaffinity_np(workers_[bound_].thread.native_handle(), sizeof cpus, cpus.data()) != 0) return false;
  }
  return true;
}

void WorkerPool::stop_workers() {
  is_stopping_.store(true, std::memory_order_relaxed);  // the semaphores order it
  for (Worker& worker : std::span(workers_).first(started_)) {
    ::sem_post(&worker.wake);
    worker.thread.join();
    ::sem_destroy(&worker.wake);
  }
  is_stopping_.store(false, std::memory_order_relaxed);
  started_ = bound_ = 0;
  has_failed_to_start_ = false;
}

}  // namespace rw::host
