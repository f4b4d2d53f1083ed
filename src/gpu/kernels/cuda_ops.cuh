// DeviceOps on a GPU.
#pragma once

#include "gpu/kernels/device_ops.hpp"

namespace rw::gpu::kernels {

template <class T, rw_op Op>
struct DeviceArithmetic : KernelArithmetic<T, Op> {};

/// The portable f16 conversions would make the fold compute-bound. The hardware's round the same way.
template <rw_op Op>
struct DeviceArithmetic<reduce::F16, Op> : reduce::Arithmetic<float, Op> {
  using Element = reduce::F16;

  RW_KERNEL_CODE static float widen(reduce::F16 value) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
    return wide;
  }

  RW_KERNEL_CODE static reduce::F16 finish(float total, int ranks) {
    total = reduce::Arithmetic<float, Op>::finish(total, ranks);
    std::uint16_t bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(total));
    return {total != total ? std::uint16_t{reduce::F16::Format::kNan} : bits};
  }
};

/// Four bytes at a time.
template <class T, rw_op Op>
requires(std::is_integral_v<T> && sizeof(T) == 1 && (Op == RW_MIN || Op == RW_MAX)) struct DeviceArithmetic<T, Op>
    : reduce::Arithmetic<std::uint32_t, Op> {
  using Element = std::uint32_t;

  RW_KERNEL_CODE static Element combine(Element a, Element b) {
    if constexpr (std::is_signed_v<T>) return Op == RW_MIN ? __vmins4(a, b) : __vmaxs4(a, b);
    return Op == RW_MIN ? __vminu4(a, b) : __vmaxu4(a, b);
  }
};

struct CudaOps {
  template <class T, rw_op Op>
  using Arithmetic = DeviceArithmetic<T, Op>;

  RW_KERNEL_CODE std::uint32_t thread() const { return threadIdx.x; }
  RW_KERNEL_CODE std::uint32_t threads() const { return blockDim.x; }
  RW_KERNEL_CODE std::uint32_t block() const { return blockIdx.x; }
  RW_KERNEL_CODE std::uint32_t blocks() const { return gridDim.x; }

  RW_KERNEL_CODE void barrier() const { __syncthreads(); }
  RW_KERNEL_CODE bool barrier_and(bool value) const { return __syncthreads_and(value) != 0; }

  // Spelled out so that the compiler neither splits an access nor reads a slot through the non-coherent cache.
  RW_KERNEL_CODE Vector load(const Vector* from) const {
    Vector v;
    asm volatile("ld.global.v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v.words[0]), "=r"(v.words[1]), "=r"(v.words[2]), "=r"(v.words[3])
                 : "l"(from)
                 : "memory");
    return v;
  }

  RW_KERNEL_CODE Vector load_operand(const Vector* from) const {
    Vector v;
    asm volatile("ld.v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v.words[0]), "=r"(v.words[1]), "=r"(v.words[2]), "=r"(v.words[3])
                 : "l"(from)
                 : "memory");
    return v;
  }

  RW_KERNEL_CODE void store(Vector* to, Vector v) const {
    asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};"
                 :
                 : "l"(to), "r"(v.words[0]), "r"(v.words[1]), "r"(v.words[2]), "r"(v.words[3])
                 : "memory");
  }

  RW_KERNEL_CODE std::uint64_t load_acquire(const std::uint64_t* word) const {
    std::uint64_t value;
    asm volatile("ld.acquire.sys.global.b64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
    return value;
  }

  RW_KERNEL_CODE void store_release(std::uint64_t* word, std::uint64_t value) const {
    asm volatile("st.release.sys.global.b64 [%0], %1;" : : "l"(word), "l"(value) : "memory");
  }

  RW_KERNEL_CODE std::uint64_t load_relaxed(const std::uint64_t* word) const {
    std::uint64_t value;
    asm volatile("ld.relaxed.sys.global.b64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
    return value;
  }

  RW_KERNEL_CODE void store_relaxed(std::uint64_t* word, std::uint64_t value) const {
    asm volatile("st.relaxed.sys.global.b64 [%0], %1;" : : "l"(word), "l"(value) : "memory");
  }

  // PTX takes a vector access for one access to each element, so these must have elements of 8 bytes.
  struct Halves {
    std::uint64_t low;
    std::uint64_t high;
  };

  RW_KERNEL_CODE Vector load_packets(const Vector* from) const {
    Halves v;
    asm volatile("ld.relaxed.sys.global.v2.b64 {%0, %1}, [%2];" : "=l"(v.low), "=l"(v.high) : "l"(from) : "memory");
    return reduce::bits_as<Vector>(v);
  }

  RW_KERNEL_CODE void store_packets(Vector* to, Vector packets) const {
    const auto v = reduce::bits_as<Halves>(packets);
    asm volatile("st.relaxed.sys.global.v2.b64 [%0], {%1, %2};" : : "l"(to), "l"(v.low), "l"(v.high) : "memory");
  }

  RW_KERNEL_CODE Vector* shared() const {
    __shared__ Vector vectors[kSharedVectors];
    return vectors;
  }

  RW_KERNEL_CODE bool try_lock(std::uint32_t* lock) const {
    std::uint32_t before;
    asm volatile("atom.acquire.gpu.global.exch.b32 %0, [%1], 1;" : "=r"(before) : "l"(lock) : "memory");
    return before == 0;
  }

  RW_KERNEL_CODE void unlock(std::uint32_t* lock) const {
    asm volatile("st.release.gpu.global.b32 [%0], 0;" : : "l"(lock) : "memory");
  }

  /// Only differences within one kernel mean anything.
  RW_KERNEL_CODE std::uint64_t now_ns() const {
    std::uint64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
  }

  /// A poll is a trip to the L2 cache, which is pause enough.
  RW_KERNEL_CODE void pause() const {}
};

static_assert(DeviceOps<CudaOps>);

}  // namespace rw::gpu::kernels
