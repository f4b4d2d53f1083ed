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
#define RW_INLINE_ON_DEVICE __forceinline__  // A call would put what a visitor captures on the stack.
#else
#define RW_HOST_DEVICE [[gnu::always_inline]] inline
#define RW_INLINE_ON_DEVICE
#endif

namespace rw::reduce {

/// The constants of a format whose range is less than f32's.
template <int FractionBits, int Bias, std::uint32_t Sign, std::uint32_t Overflow, std::uint32_t Nan>
struct SmallFormat {
  static constexpr std::uint32_t kSign = Sign;
  static constexpr std::uint32_t kOverflow = Overflow;  ///< The lowest code that is no number: infinity, or else kNan.
  static constexpr std::uint32_t kNan = Nan;
  static constexpr std::uint32_t kFirstNormal = 1U << FractionBits;
  static constexpr int kDroppedBits = 23 - FractionBits;
  static constexpr std::uint32_t kRebias = (127U - Bias) << 23;
  /// The f32 above which floats are as far apart as this format's subnormals. Adding it rounds to one of those.
  static constexpr std::uint32_t kSubnormalBase = kRebias + ((1U + kDroppedBits) << 23);
};

struct F16 {
  using Format = SmallFormat<10, 15, 0x8000, 0x7C00, 0x7E00>;
  std::uint16_t bits;
};

struct Bf16 {
  std::uint16_t bits;
};

/// It has no infinity, so what rounds to more than 448 is the NaN.
struct F8E4M3 {
  using Format = SmallFormat<3, 7, 0x80, 0x7F, 0x7F>;
  std::uint8_t bits;
};

struct F8E5M2 {
  using Format = SmallFormat<2, 15, 0x80, 0x7C, 0x7E>;
  std::uint8_t bits;
};

/// A floating-point type that is folded in f32.
template <class T>
inline constexpr bool kIsNarrow = std::is_class_v<T>;

__extension__ using Int128 = __int128;

inline constexpr std::uint16_t kNanBf16 = 0x7FC0;
inline constexpr std::uint32_t kNanF32 = 0x7FC00000;
inline constexpr std::uint64_t kNanF64 = 0x7FF8000000000000;
inline constexpr std::uint32_t kInfinityF32 = 0x7F800000;

/// std::bit_cast, which device code cannot call.
template <class To, class From>
RW_HOST_DEVICE To bits_as(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

RW_HOST_DEVICE float to_float(Bf16 value) { return bits_as<float>(std::uint32_t{value.bits} << 16); }

template <class T, class Format = typename T::Format>
RW_HOST_DEVICE float to_float(T value) {
  const std::uint32_t sign = (value.bits & Format::kSign) << (32 - 8 * sizeof(T));
  const std::uint32_t code = value.bits & (Format::kSign - 1);
  const float subnormal = bits_as<float>(Format::kSubnormalBase + code) - bits_as<float>(Format::kSubnormalBase);
  std::uint32_t magnitude = (code << Format::kDroppedBits) + Format::kRebias;
  if (code < Format::kFirstNormal) magnitude = bits_as<std::uint32_t>(subnormal);
  if (code >= Format::kOverflow) magnitude = code == Format::kOverflow && code != Format::kNan ? kInfinityF32 : kNanF32;
  return bits_as<float>(sign | magnitude);
}

/// Rounds to nearest, ties to even.
RW_HOST_DEVICE Bf16 to_bf16(float value) {
  if (value != value) return {kNanBf16};
  const auto bits = bits_as<std::uint32_t>(value);
  return {static_cast<std::uint16_t>((bits + 0x7FFFU + (bits >> 16 & 1U)) >> 16)};
}

/// To any floating-point type that is narrower than f32. Rounds to nearest, ties to even.
template <class T>
RW_HOST_DEVICE T to_narrow(float value) {
  if constexpr (std::is_same_v<T, Bf16>) {
    return to_bf16(value);
  } else {
    using Format = typename T::Format;
    constexpr int kDropped = Format::kDroppedBits;
    const std::uint32_t sign = bits_as<std::uint32_t>(value) >> (32 - 8 * sizeof(T)) & Format::kSign;
    const std::uint32_t magnitude = bits_as<std::uint32_t>(value) & 0x7FFFFFFFU;
    const float sum = bits_as<float>(magnitude) + bits_as<float>(Format::kSubnormalBase);
    std::uint32_t code =
        (magnitude - Format::kRebias + (1U << (kDropped - 1)) - 1 + (magnitude >> kDropped & 1U)) >> kDropped;
    if (magnitude < Format::kRebias + (1U << 23)) code = bits_as<std::uint32_t>(sum) - Format::kSubnormalBase;
    if (code > Format::kOverflow) code = Format::kOverflow;
    const bool is_nan = magnitude > kInfinityF32 || code == Format::kNan;
    return {static_cast<decltype(T::bits)>(is_nan ? Format::kNan : sign | code)};
  }
}

constexpr bool is_bitwise(rw_op op) { return op == RW_BAND || op == RW_BOR || op == RW_BXOR; }

template <class T, rw_op Op>
struct Arithmetic {
  static_assert(std::is_integral_v<T> || !is_bitwise(Op));

  /// An integer average accumulates in a type that no number of ranks can overflow.
  using WideInteger = std::conditional_t<sizeof(T) == 8, Int128, std::int64_t>;
  using Accumulator = std::conditional_t<kIsNarrow<T>, float,
                                         std::conditional_t<std::is_integral_v<T> && Op == RW_AVG, WideInteger, T>>;

  RW_HOST_DEVICE static Accumulator widen(T value) {
    if constexpr (kIsNarrow<T>) {
      return to_float(value);
    } else {
      return value;  // NOLINT(bugprone-signed-char-misuse): an i8 is a number
    }
  }

  RW_HOST_DEVICE static Accumulator combine(Accumulator a, Accumulator b) {
    if constexpr (Op == RW_MIN || Op == RW_MAX) {
      return extreme(a, b);
    } else if constexpr (is_bitwise(Op)) {
      return static_cast<T>(Op == RW_BAND ? a & b : Op == RW_BOR ? a | b : a ^ b);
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
    if constexpr (kIsNarrow<T>) {
      return to_narrow<T>(total);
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
