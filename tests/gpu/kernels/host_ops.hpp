// DeviceOps made of host threads, which can be told to break the protocol in the ways that a careless edit would.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "gpu/kernels/device_ops.hpp"
#include "util/deadline.hpp"

namespace rw::gpu {

enum class Defect {
  kNone,
  kRelaxedRelease,
  kRelaxedAcquire,
  kNoBarrierBeforeSignal,
  kNoBarrierAfterWait,
  kSignalBeforeData,
  kSlowPackets  ///< This one is legal: they come long after their signal, and half a vector at a time.
};

/// Not std::barrier, whose waits go through a table that all barriers share. ThreadSanitizer could take that for
/// ordering between ranks, and miss a race.
class HostBarrier {
 public:
  explicit HostBarrier(std::uint32_t threads) : threads_(threads) {}

  /// Gives whether every thread passed true.
  bool arrive(bool vote = true) {
    std::unique_lock lock(mutex_);
    votes_ = votes_ && vote;
    if (++arrived_ == threads_) {
      verdict_ = std::exchange(votes_, true);
      arrived_ = 0;
      ++round_;
      released_.notify_all();
    } else {
      released_.wait(lock, [&, round = round_] { return round_ != round; });
    }
    return verdict_;
  }

 private:
  const std::uint32_t threads_;
  std::mutex mutex_;
  std::condition_variable released_;
  std::uint32_t arrived_ = 0;
  std::uint64_t round_ = 0;
  bool votes_ = true;
  bool verdict_ = true;
};

struct HostBlock {
  explicit HostBlock(std::uint32_t threads) : barrier(threads) {}

  HostBarrier barrier;
  std::vector<kernels::Vector> shared = std::vector<kernels::Vector>(kernels::kSharedVectors);
};

struct Coordinates {
  std::uint32_t thread;
  std::uint32_t threads;
  std::uint32_t block;
  std::uint32_t blocks;
};

/// One thread's operations, for one launch.
class HostOps {
 public:
  template <class T, rw_op Op>
  using Arithmetic = kernels::KernelArithmetic<T, Op>;

  HostOps(Coordinates at, HostBlock& block, Defect defect)
      : at_(at), barrier_(block.barrier), shared_(block.shared.data()), defect_(defect) {}
  HostOps(const HostOps&) = delete;
  HostOps& operator=(const HostOps&) = delete;
  ~HostOps() { finish_stores(); }

  std::uint32_t thread() const { return at_.thread; }
  std::uint32_t threads() const { return at_.threads; }
  std::uint32_t block() const { return at_.block; }
  std::uint32_t blocks() const { return at_.blocks; }

  void barrier() {
    if (defect_ != Defect::kNoBarrierBeforeSignal) barrier_.arrive();
  }

  bool barrier_and(bool vote) {
    finish_stores();
    return defect_ == Defect::kNoBarrierAfterWait ? vote : barrier_.arrive(vote);
  }

  kernels::Vector load(const kernels::Vector* from) const { return *from; }

  kernels::Vector load_operand(const kernels::Vector* from) const { return *from; }
  kernels::Vector* shared() const { return shared_; }

  void store(kernels::Vector* to, kernels::Vector vector) {
    if (defect_ == Defect::kSignalBeforeData) {
      held_stores_.emplace_back(to, vector);
    } else {
      *to = vector;
    }
  }

  std::uint64_t load_acquire(std::uint64_t* word) const {
    if (defect_ == Defect::kRelaxedAcquire) return std::atomic_ref(*word).load(std::memory_order_relaxed);
    return std::atomic_ref(*word).load(std::memory_order_acquire);
  }

  void store_release(std::uint64_t* word, std::uint64_t value) const {
    if (defect_ == Defect::kRelaxedRelease) return std::atomic_ref(*word).store(value, std::memory_order_relaxed);
    std::atomic_ref(*word).store(value, std::memory_order_release);
  }

  /// On a GPU it is the boundary between launches that orders these, and ThreadSanitizer knows of none.
  std::uint64_t load_relaxed(std::uint64_t* word) const { return load_acquire(word); }
  void store_relaxed(std::uint64_t* word, std::uint64_t value) const { store_release(word, value); }

  kernels::Vector load_packets(kernels::Vector* from) const {
    std::array<std::uint64_t, 2> packets{};
    for (int i = 0; i < 2; ++i) packets[i] = packet(from, i).load(std::memory_order_relaxed);
    return std::bit_cast<kernels::Vector>(packets);
  }

  void store_packets(kernels::Vector* to, kernels::Vector vector) const {
    for (int i = 0; i < 2; ++i) {
      if (defect_ == Defect::kSlowPackets) std::this_thread::sleep_for(std::chrono::milliseconds(2));
      packet(to, i).store(std::bit_cast<std::array<std::uint64_t, 2>>(vector)[i], std::memory_order_relaxed);
    }
  }

  bool try_lock(std::uint32_t* lock) const {
    return std::atomic_ref(*lock).exchange(1, std::memory_order_acquire) == 0;
  }
  void unlock(std::uint32_t* lock) const { std::atomic_ref(*lock).store(0, std::memory_order_release); }

  std::uint64_t now_ns() const { return std::chrono::nanoseconds(Clock::now().time_since_epoch()).count(); }

  /// There are far more threads than cores, and a yield would still compete with those that have work to do.
  void pause() const { std::this_thread::sleep_for(std::chrono::microseconds(50)); }

 private:
  static std::atomic_ref<std::uint64_t> packet(kernels::Vector* vector, int half) {
    return std::atomic_ref(reinterpret_cast<std::uint64_t*>(vector)[half]);
  }

  void finish_stores() {
    for (const auto& [to, vector] : held_stores_) *to = vector;
    held_stores_.clear();
  }

  Coordinates at_;
  HostBarrier& barrier_;
  kernels::Vector* shared_;
  Defect defect_;
  std::vector<std::pair<kernels::Vector*, kernels::Vector>> held_stores_;
};

static_assert(kernels::DeviceOps<HostOps>);

}  // namespace rw::gpu
