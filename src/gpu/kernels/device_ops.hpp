// The operations that kernel bodies are written in. cuda_ops.cuh has the GPU's; the tests supply them on host threads,
// so that ThreadSanitizer checks the code that the GPU runs.
#pragma once

#include <concepts>
#include <cstdint>

#include "gpu/kernels/arguments.hpp"

#ifdef __CUDACC__
#define RW_KERNEL_CODE __device__ __forceinline__
#define RW_SHARED_CODE __device__ __noinline__
#define RW_UNROLL _Pragma("unroll")
#define RW_NO_UNROLL _Pragma("unroll 1")
#else
#define RW_KERNEL_CODE inline
#define RW_SHARED_CODE inline
#define RW_UNROLL
#define RW_NO_UNROLL
#endif

namespace rw::gpu::kernels {

template <class M>
concept DeviceOps = requires(M ops, Vector* vector, std::uint64_t* word, std::uint32_t* lock) {
  { ops.thread() } -> std::same_as<std::uint32_t>;
  { ops.threads() } -> std::same_as<std::uint32_t>;
  { ops.block() } -> std::same_as<std::uint32_t>;
  { ops.blocks() } -> std::same_as<std::uint32_t>;

  // Barriers among the threads of a block. The second also tells each whether all passed true.
  ops.barrier();
  { ops.barrier_and(true) } -> std::same_as<bool>;

  { ops.load(vector) } -> std::same_as<Vector>;
  ops.store(vector, Vector{});
  { ops.load_operand(vector) } -> std::same_as<Vector>;  // It may also be in shared memory.

  // At system scope. The ordering is on the access, since ThreadSanitizer does not follow separate fences.
  { ops.load_acquire(word) } -> std::same_as<std::uint64_t>;
  ops.store_release(word, std::uint64_t{});

  // At system scope too, with each 8 bytes whole, but with no fence. They order only what earlier and later launches
  // do.
  { ops.load_relaxed(word) } -> std::same_as<std::uint64_t>;
  ops.store_relaxed(word, std::uint64_t{});
  { ops.load_packets(vector) } -> std::same_as<Vector>;
  ops.store_packets(vector, Vector{});

  // kSharedVectors that the threads of a block share.
  { ops.shared() } -> std::same_as<Vector*>;

  // A lock among the kernels of one GPU, in that GPU's own memory.
  { ops.try_lock(lock) } -> std::same_as<bool>;
  ops.unlock(lock);

  { ops.now_ns() } -> std::same_as<std::uint64_t>;
  ops.pause();

  // KernelArithmetic, or something faster with the same bits.
  typename M::template Arithmetic<float, RW_SUM>;
};

}  // namespace rw::gpu::kernels
