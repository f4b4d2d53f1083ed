// Integer averages without a divider, which a GPU lacks for more than 32 bits.
#pragma once

#include "reduce/arithmetic.hpp"

namespace rw::gpu::kernels {

/// The number of ranks, with what it takes to divide by it.
struct Divisor {
  RW_HOST_DEVICE static Divisor of(int ranks) { return {UINT64_MAX / ranks, ranks}; }
  RW_HOST_DEVICE operator int() const { return ranks; }

  /// For a `value` below 2 to the 62nd. The product is then short of the quotient by less than one.
  RW_HOST_DEVICE std::uint64_t divide(std::uint64_t value) const {
    const auto estimate = static_cast<std::uint64_t>(reduce::Int128{value} * reciprocal >> 64);
    return estimate + (value - estimate * ranks >= static_cast<std::uint64_t>(ranks) ? 1 : 0);
  }

  std::uint64_t reciprocal;
  int ranks;
};

/// reduce::Arithmetic as the kernels use it. An `Element` is what one call of its functions works on.
template <class T, rw_op Op>
struct KernelArithmetic : reduce::Arithmetic<T, Op> {
  using Element = T;
};

template <class T>
requires std::is_integral_v<T>
struct KernelArithmetic<T, RW_AVG> {
  using Element = T;
  /// The largest job's sum of bytes fits 32 bits.
  using Accumulator =
      std::conditional_t<sizeof(T) == 1, std::int32_t, typename reduce::Arithmetic<T, RW_AVG>::Accumulator>;

  RW_HOST_DEVICE static Accumulator widen(T value) { return value; }  // NOLINT(bugprone-signed-char-misuse)
  RW_HOST_DEVICE static Accumulator combine(Accumulator a, Accumulator b) { return a + b; }

  /// Rounds towards zero.
  RW_HOST_DEVICE static T finish(Accumulator total, Divisor divisor) {
    const bool is_negative = std::is_signed_v<T> && total < 0;
    const Accumulator size = is_negative ? -total : total;
    std::uint64_t quotient = 0;
    if constexpr (sizeof(T) == 1) {
      quotient = static_cast<std::uint32_t>(size) / static_cast<std::uint32_t>(divisor.ranks);
    } else if constexpr (sizeof(T) < 8) {
      quotient = divisor.divide(size);
    } else {  // Long division, in two digits of 32 bits.
      const auto high = static_cast<std::uint64_t>(size >> 32);
      quotient = divisor.divide(high);
      quotient =
          quotient << 32 | divisor.divide((high - quotient * divisor.ranks) << 32 | static_cast<std::uint32_t>(size));
    }
    return static_cast<T>(is_negative ? -quotient : quotient);
  }
};

}  // namespace rw::gpu::kernels
