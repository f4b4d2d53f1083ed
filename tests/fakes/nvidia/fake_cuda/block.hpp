#pragma once

#include <array>
#include <bit>
#include <chrono>
#include <thread>

#include "fakes/nvidia/fake_cuda/driver.hpp"
#include "gpu/kernels/device_ops.hpp"

namespace fake_cuda {

/// A block of one thread, with the operations that kernel bodies use. Its accesses obey its GPU's page tables, and the
/// faults of the link that they cross.
class Block {
 public:
  using Vector = rw::gpu::kernels::Vector;

  template <class T, rw_op Op>
  using Arithmetic = rw::gpu::kernels::KernelArithmetic<T, Op>;

  Block(CUcontext context, const std::vector<Range>& reachable, std::uint32_t index, std::uint32_t blocks)
      : context_(context), reachable_(reachable), index_(index), blocks_(blocks) {}

  std::uint32_t thread() const { return 0; }
  std::uint32_t threads() const { return 1; }
  std::uint32_t block() const { return index_; }
  std::uint32_t blocks() const { return blocks_; }

  void barrier() const {}
  bool barrier_and(bool vote) const { return vote; }

  Vector load(const Vector* from) { return find(from, sizeof *from) != nullptr ? *from : Vector{}; }

  Vector load_operand(const Vector* from) {
    return from >= shared_.data() && from < shared_.data() + shared_.size() ? *from : load(from);
  }

  Vector* shared() {
    shared_.resize(rw::gpu::kernels::kSharedVectors);
    return shared_.data();
  }

  void store(Vector* to, Vector vector) {
    if (arrives(to, sizeof *to)) *to = vector;
  }

  Vector load_packets(Vector* from) {
    auto* const packets = reinterpret_cast<std::uint64_t*>(from);
    return std::bit_cast<Vector>(std::array{load_acquire(packets), load_acquire(packets + 1)});
  }

  void store_packets(Vector* to, Vector vector) {
    const auto packets = std::bit_cast<std::array<std::uint64_t, 2>>(vector);
    if (!arrives(to, sizeof *to)) return;
    for (int i = 0; i < 2; ++i) std::atomic_ref(reinterpret_cast<std::uint64_t*>(to)[i]) = packets[i];
  }

  std::uint64_t load_relaxed(std::uint64_t* word) { return load_acquire(word); }

  void store_relaxed(std::uint64_t* word, std::uint64_t value) {
    const Range* range = find(word, sizeof *word);
    if (range != nullptr && !is_lost(*range, machine().loses_stores) && !is_lost(*range, machine().loses_signals))
      std::atomic_ref(*word).store(value, std::memory_order_release);
  }

  std::uint64_t load_acquire(std::uint64_t* word) {
    return find(word, sizeof *word) != nullptr ? std::atomic_ref(*word).load(std::memory_order_acquire) : 0;
  }

  void store_release(std::uint64_t* word, std::uint64_t value) {
    ++counts().fences;
    store_relaxed(word, value);
  }

  bool try_lock(std::uint32_t* lock) {
    return find(lock, sizeof *lock) != nullptr && std::atomic_ref(*lock).exchange(1, std::memory_order_acquire) == 0;
  }

  void unlock(std::uint32_t* lock) {
    if (find(lock, sizeof *lock) != nullptr) std::atomic_ref(*lock).store(0, std::memory_order_release);
  }

  std::uint64_t now_ns() const {
    return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
  }

  void pause() const { std::this_thread::sleep_for(std::chrono::microseconds(100)); }

 private:
  /// Null, and the end of the context, for an access that would fault.
  [[gnu::noinline]] const Range* find(const void* at, std::size_t bytes) {
    if (reinterpret_cast<std::uintptr_t>(at) % bytes == 0) {
      for (const Range& range : reachable_) {
        if (range.holds(at, bytes)) return &range;
      }
    }
    context_->sticky_error = CUDA_ERROR_ILLEGAL_ADDRESS;
    return nullptr;
  }

  bool is_lost(const Range& range, const PairRule& loses) const {
    return context_->sticky_error != CUDA_SUCCESS ||
           (range.gpu != kHost && range.gpu != context_->gpu && loses(context_->gpu, range.gpu));
  }

  [[gnu::noinline]] bool arrives(const void* at, std::size_t bytes) {
    const Range* range = find(at, bytes);
    if (range == nullptr) return false;
    if (range->gpu != context_->gpu) (range->gpu == kHost ? counts().bytes_to_host : counts().bytes_to_peers) += bytes;
    return !is_lost(*range, machine().loses_stores);
  }

  CUcontext context_;
  const std::vector<Range>& reachable_;
  std::uint32_t index_;
  std::uint32_t blocks_;
  std::vector<Vector> shared_;
};

static_assert(rw::gpu::kernels::DeviceOps<Block>);

}  // namespace fake_cuda
