// Moving and folding data one vector at a time.
#pragma once

#include "gpu/kernels/device_ops.hpp"
#include "reduce/types.hpp"

namespace rw::gpu::kernels {

/// Loads that a thread issues before it uses the first, to hide the latency of memory.
inline constexpr int kLoadsInFlight = 4;

RW_KERNEL_CODE bool is_whole_vector(const std::byte* at, std::size_t bytes_left) {
  return bytes_left >= sizeof(Vector) && reinterpret_cast<std::uintptr_t>(at) % sizeof(Vector) == 0;
}

/// Vector `index` of a caller's buffer, with zeros past its end. A tail or an unaligned buffer goes byte by byte.
RW_KERNEL_CODE Vector read_buffer(DeviceOps auto& ops, const std::byte* buffer, std::size_t bytes, std::size_t index) {
  const std::byte* from = buffer + index * sizeof(Vector);
  const std::size_t left = bytes - index * sizeof(Vector);
  if (is_whole_vector(from, left)) return ops.load(reinterpret_cast<const Vector*>(from));
  Vector vector{};
  RW_UNROLL
  for (std::size_t i = 0; i < sizeof(Vector); ++i) {
    if (i < left) vector.words[i / 4] |= static_cast<std::uint32_t>(from[i]) << (i % 4 * 8);
  }
  return vector;
}

/// Writes vector `index` of a caller's buffer, and nothing past its end.
RW_KERNEL_CODE void write_buffer(DeviceOps auto& ops, std::byte* buffer, std::size_t bytes, std::size_t index,
                                 Vector vector) {
  std::byte* to = buffer + index * sizeof(Vector);
  const std::size_t left = bytes - index * sizeof(Vector);
  if (is_whole_vector(to, left)) return ops.store(reinterpret_cast<Vector*>(to), vector);
  RW_UNROLL
  for (std::size_t i = 0; i < sizeof(Vector); ++i) {
    if (i < left) to[i] = static_cast<std::byte>(vector.words[i / 4] >> (i % 4 * 8));
  }
}

/// The block calls `write(i, read(i))` for every i below `count`.
RW_KERNEL_CODE void move_vectors(DeviceOps auto& ops, std::uint32_t count, auto read, auto write) {
  const std::uint32_t stride = ops.threads();
  RW_NO_UNROLL
  for (std::uint32_t first = ops.thread(); first < count; first += kLoadsInFlight * stride) {
    Vector batch[kLoadsInFlight] = {};
    RW_UNROLL
    for (int k = 0; k < kLoadsInFlight; ++k) {
      if (first + k * stride < count) batch[k] = read(first + k * stride);
    }
    RW_UNROLL
    for (int k = 0; k < kLoadsInFlight; ++k) {
      if (first + k * stride < count) write(first + k * stride, batch[k]);
    }
  }
}

template <class T>
struct Elements {
  static constexpr int kCount = sizeof(Vector) / sizeof(T);
  T at[kCount];
};

/// Only the common folds are unrolled. The rest would multiply the code, and the time that it takes to build.
template <class Math, bool kIsCommon>
RW_KERNEL_CODE Vector fold_as(Divisor divisor, auto operand) {
  using T = typename Math::Element;
  const int ranks = divisor;
  typename Math::Accumulator totals[Elements<T>::kCount] = {};
  const auto take = [&](Vector vector, bool is_first) {
    const auto next = reduce::bits_as<Elements<T>>(vector);
    RW_UNROLL
    for (int e = 0; e < Elements<T>::kCount; ++e) {
      const auto wide = Math::widen(next.at[e]);
      totals[e] = is_first ? wide : Math::combine(totals[e], wide);
    }
  };
  RW_NO_UNROLL
  for (int first = 0; first < ranks; first += kLoadsInFlight) {
    Vector batch[kLoadsInFlight] = {};
    RW_UNROLL
    for (int k = 0; k < kLoadsInFlight; ++k) {
      if (first + k < ranks) batch[k] = operand(first + k);
    }
    if constexpr (kIsCommon) {
      RW_UNROLL
      for (int k = 0; k < kLoadsInFlight; ++k) {
        if (first + k < ranks) take(batch[k], k == 0 && first == 0);
      }
    } else {
      // Registers cannot be indexed, so the operands move down through them.
      RW_NO_UNROLL
      for (int rank = first; rank < ranks && rank < first + kLoadsInFlight; ++rank) {
        take(batch[0], rank == 0);
        RW_UNROLL
        for (int k = 1; k < kLoadsInFlight; ++k) batch[k - 1] = batch[k];
      }
    }
  }
  Elements<T> result;
  RW_UNROLL
  for (int e = 0; e < Elements<T>::kCount; ++e) result.at[e] = Math::finish(totals[e], divisor);
  return reduce::bits_as<Vector>(result);
}

/// Calls `body(fold)`, where `fold(ranks, operand)` folds `operand(0)` to `operand(ranks - 1)` in that order.
///
/// Type and operation are chosen at run time. All threads branch alike, and each algorithm has one kernel instead of
/// dozens, each of which would have to be loaded before any rank starts to wait.
template <DeviceOps M>
RW_KERNEL_CODE auto with_fold(M& /*machine*/, rw_dtype type, rw_op op, auto body) {
  return reduce::visit_fold<std::uint32_t>(type, op, [&](auto element, auto constant) {
    using Math = typename M::template Arithmetic<decltype(element), decltype(constant)::value>;
    constexpr bool kIsCommon = decltype(constant)::value == RW_SUM && sizeof element > 1;
    return body([](Divisor ranks, auto operand) { return fold_as<Math, kIsCommon>(ranks, operand); });
  });
}

/// Where the ranks' operands of a fold lie: `offset` bytes into each one's mailbox or, with no mailboxes, `stride`
/// bytes apart from `first` on.
struct Operands {
  std::byte* const* mailboxes;
  std::size_t offset;
  const std::byte* first = nullptr;
  std::uint32_t stride = 0;
};

/// The fold of their vectors `i`. The kernels that wait share this one copy of it, which is most of their code.
template <DeviceOps M>
RW_SHARED_CODE Vector fold_vector(std::conditional_t<std::is_empty_v<M>, M, M&> ops, rw_dtype type, rw_op op,
                                  Divisor ranks, Operands operands, std::uint32_t i) {
  const auto of_rank = [&](int rank) {
    const std::byte* const base =
        operands.mailboxes != nullptr ? operands.mailboxes[rank] : operands.first + std::size_t{operands.stride} * rank;
    return ops.load_operand(reinterpret_cast<const Vector*>(base + operands.offset) + i);
  };
  return with_fold(ops, type, op, [&](auto fold) { return fold(ranks, of_rank); });
}

}  // namespace rw::gpu::kernels
