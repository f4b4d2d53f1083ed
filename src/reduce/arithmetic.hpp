// The one definition of the arithmetic, on single elements, for host and device.
//
// A result is finish(combine(combine(widen(x0), widen(x1)), widen(x2))...), in rank order. The vector code in fold.cpp
// must give the same bits. Nothing here depends on a library's conversions, some of which truncate.
#pragma once

#include <rankwire/rankwire.h>

#include <cstdint>
#include <cstring>
#include <type_traits>

#ifdef __CUDACC__
#define RW_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define RW_HOST_DEVICE [[gnu::always_inline]] inline
#endif

namespace rw::reduce {

struct F16 {
  std::uint16_t bits;
};

struct Bf16 {
  std::uint16_t bits;
};

__extension__ using Int128 = __int128;

inline constexpr std::uint16_t kNanF16 = 0x7E00;
inline constexpr std::uint16_t kNanBf16 = 0x7FC0;
inline constexpr std::uint32_t kNanF32 = 0x7FC00000;
inline constexpr std::uint64_t kNanF64 = 0x7FF8000000000000;

/// std::bit_cast, which device code cannot call.
template <class To, class From>
RW_HOST_DEVICE To bits_as(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

RW_HOST_DEVICE float to_float(Bf16 value) { return bits_as<float>(std::uint32_t{value.bits} << 16); }

RW_HOST_DEVICE float to_float(F16 value) {
  const std::uint32_t sign = std::uint32_t{value.bits & 0x8000U} << 16;
  const std::uint32_t magnitude = value.bits & 0x7FFFU;
  if (magnitude >= 0x7C00) return bits_as<float>(sign | 0x7F800000U | magnitude << 13);
  if (magnitude >= 0x0400) return bits_as<float>(sign | ((magnitude << 13) + 0x38000000U));
  return bits_as<float>(sign | bits_as<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F));
}

/// Rounds to nearest, ties to even.
RW_HOST_DEVICE Bf16 to_bf16(float value) {
  if (value != value) return {kNanBf16};
  const auto bits = bits_as<std::uint32_t>(value);
  return {static_cast<std::uint16_t>((bits + 0x7FFFU + (bits >> 16 & 1U)) >> 16)};
}

/// Rounds to nearest, ties to even.
RW_HOST_DEVICE F16 to_f16(float value) {
  if (value != value) return {kNanF16};
  const std::uint32_t sign = bits_as<std::uint32_t>(value) >> 16 & 0x8000U;
  const std::uint32_t magnitude = bits_as<std::uint32_t>(value) & 0x7FFFFFFFU;
  std::uint32_t rounded = 0x7C00;
  if (magnitude < 0x38800000U) {
    // Below 2^-14 the spacing is 2^-24, as it is for floats just above 0.5, so this addition does the rounding.
    rounded = bits_as<std::uint32_t>(bits_as<float>(magnitude) + 0.5F) - 0x3F000000U;
  } else if (magnitude < 0x47800000U) {
    rounded = (magnitude - 0x38000000U + 0xFFFU + (magnitude >> 13 & 1U)) >> 13;
  }
  return {static_cast<std::uint16_t>(sign | rounded)};
}

template <class T>
inline constexpr bool kIsHalf = std::is_same_v<T, F16> || std::is_same_v<T, Bf16>;

template <class T, rw_op Op>
struct Arithmetic {
  /// An integer average accumulates in a type that no number of ranks can overflow.
  using WideInteger = std::conditional_t<sizeof(T) == 8, Int128, std::int64_t>;
  using Accumulator =
      std::conditional_t<kIsHalf<T>, float, std::conditional_t<std::is_integral_v<T> && Op == RW_AVG, WideInteger, T>>;

  RW_HOST_DEVICE static Accumulator widen(T value) {
    if constexpr (kIsHalf<T>) {
      return to_float(value);
    } else {
      return value;  // NOLINT(bugprone-signed-char-misuse): an i8 is a number
    }
  }

  RW_HOST_DEVICE static Accumulator combine(Accumulator a, Accumulator b) {
    if constexpr (Op == RW_MIN || Op == RW_MAX) {
      return extreme(a, b);
    } else if constexpr (std::is_integral_v<T> && Op != RW_AVG) {
      const auto x = static_cast<std::uint64_t>(a);  // NOLINT(bugprone-signed-char-misuse)
      const auto y = static_cast<std::uint64_t>(b);  // NOLINT(bugprone-signed-char-misuse)
      return static_cast<T>(Op == RW_SUM ? x + y : x * y);
    } else {
      return Op == RW_PROD ? a * b : a + b;
    }
  }

  RW_HOST_DEVICE static T finish(Accumulator total, int ranks) {
    if constexpr (Op == RW_AVG) total /= static_cast<Accumulator>(ranks);
    if constexpr (std::is_same_v<T, F16>) {
      return to_f16(total);
    } else if constexpr (std::is_same_v<T, Bf16>) {
      return to_bf16(total);
    } else if constexpr (std::is_same_v<T, float>) {
      return total != total ? bits_as<float>(kNanF32) : total;
    } else if constexpr (std::is_same_v<T, double>) {
      return total != total ? bits_as<double>(kNanF64) : total;
    } else {
      return static_cast<T>(total);
    }
  }

 private:
  /// IEEE 754-2019 minimum and maximum: a NaN wins, and -0 is below +0.
  RW_HOST_DEVICE static Accumulator extreme(Accumulator a, Accumulator b) {
    if constexpr (std::is_floating_point_v<Accumulator>) {
      using Bits = std::conditional_t<sizeof(Accumulator) == 4, std::uint32_t, std::uint64_t>;
      if (b != b) return b;
      if (a == b) {
        const auto x = bits_as<Bits>(a);
        const auto y = bits_as<Bits>(b);
        return bits_as<Accumulator>(Op == RW_MIN ? x | y : x & y);
      }
    }
    return (Op == RW_MIN ? b < a : a < b) ? b : a;
  }
};

}  // namespace rw::reduce
