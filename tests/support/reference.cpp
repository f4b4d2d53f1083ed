#include "support/reference.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "reduce/types.hpp"
#include "util/digest.hpp"

namespace rw::test {
namespace {

struct HalfFormat {
  int fraction_bits;
  int bias;

  int infinity() const { return (2 * bias + 1) << fraction_bits; }
};

HalfFormat format_of(rw_dtype type) { return type == RW_F16 ? HalfFormat{10, 15} : HalfFormat{7, 127}; }

template <class T>
T element(const Bytes& array, std::size_t index) {
  T value;
  std::memcpy(&value, &array[index * sizeof value], sizeof value);
  return value;
}

template <class Real>
Real apply(rw_op op, Real a, Real b) {
  if (op == RW_SUM || op == RW_AVG) return a + b;
  if (op == RW_PROD) return a * b;
  if (std::isnan(a) || std::isnan(b)) return std::numeric_limits<Real>::quiet_NaN();
  const bool a_is_lower = a == b ? std::signbit(a) : a < b;
  return a_is_lower == (op == RW_MIN) ? a : b;
}

template <class T>
T fold_element(rw_dtype type, rw_op op, const std::vector<Bytes>& operands, std::size_t index) {
  const auto ranks = static_cast<int>(operands.size());
  if constexpr (std::is_integral_v<T>) {
    reduce::Int128 total = element<T>(operands[0], index);  // NOLINT(bugprone-signed-char-misuse)
    for (int rank = 1; rank < ranks; ++rank) {
      const reduce::Int128 next = element<T>(operands[rank], index);  // NOLINT(bugprone-signed-char-misuse)
      if (op == RW_SUM || op == RW_AVG) total += next;
      if (op == RW_PROD) total = static_cast<T>(total * next);  // NOLINT(bugprone-signed-char-misuse)
      if (op == RW_MIN) total = std::min(total, next);
      if (op == RW_MAX) total = std::max(total, next);
    }
    return static_cast<T>(op == RW_AVG ? total / ranks : total);
  } else {
    const auto value = [&](int rank) {
      if constexpr (reduce::kIsHalf<T>) {
        return half_value(type, element<std::uint16_t>(operands[rank], index));
      } else {
        return element<T>(operands[rank], index);
      }
    };
    auto total = value(0);
    for (int rank = 1; rank < ranks; ++rank) total = apply(op, total, value(rank));
    if (op == RW_AVG) total /= static_cast<decltype(total)>(ranks);
    if constexpr (reduce::kIsHalf<T>) {
      return {round_to_half(type, total)};
    } else {
      return std::isnan(total) ? std::numeric_limits<T>::quiet_NaN() : total;
    }
  }
}

template <class T>
T awkward_element(rw_dtype type, std::uint64_t shared, std::uint64_t own) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(own >> 7);
  } else {
    using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;
    using Limits = std::numeric_limits<Real>;
    const Real tiny = type == RW_F16 ? 0x1p-23F : Limits::min() / 4;
    const std::array<Real, 5> specials = {0, tiny, tiny * 3, Limits::infinity(), Limits::quiet_NaN()};
    const Real large = std::ldexp(static_cast<Real>(shared % 1024 + 1), type == RW_F16 ? 4 : Limits::digits);
    const Real small = std::ldexp(static_cast<Real>((own >> 20) % 100003), -17 - static_cast<int>((own >> 40) % 8));
    Real value = (own >> 4) % 2 == 0 ? large : small;
    if (shared % 16 == 0) value = specials[(own >> 8) % (shared % 64 == 0 ? 5 : 3)];
    if ((own >> 5) % 2 == 0) value = -value;
    if constexpr (reduce::kIsHalf<T>) {
      return {round_to_half(type, value)};
    } else {
      return value;
    }
  }
}

}  // namespace

float half_value(rw_dtype type, std::uint16_t bits) {
  const HalfFormat format = format_of(type);
  const int magnitude = bits & 0x7FFF;
  if (magnitude > format.infinity()) return std::numeric_limits<float>::quiet_NaN();
  const int exponent = magnitude >> format.fraction_bits;
  const int significand =
      (magnitude & ((1 << format.fraction_bits) - 1)) + (exponent == 0 ? 0 : 1 << format.fraction_bits);
  const float value =
      magnitude == format.infinity()
          ? std::numeric_limits<float>::infinity()
          : std::ldexp(static_cast<float>(significand), std::max(exponent, 1) - format.bias - format.fraction_bits);
  return bits >> 15 != 0 ? -value : value;
}

std::uint16_t round_to_half(rw_dtype type, float value) {
  const HalfFormat format = format_of(type);
  if (std::isnan(value)) return format.infinity() | 1 << (format.fraction_bits - 1);
  int magnitude = format.infinity();
  if (std::isfinite(value)) {
    const int exponent = value == 0 ? 1 - format.bias : std::max(std::ilogb(value), 1 - format.bias);
    const auto steps =
        static_cast<int>(std::nearbyint(std::ldexp(std::fabs(double{value}), format.fraction_bits - exponent)));
    magnitude = std::min(magnitude, ((exponent + format.bias - 1) << format.fraction_bits) + steps);
  }
  return magnitude | (std::signbit(value) ? 0x8000 : 0);
}

Bytes reference_fold(rw_dtype type, rw_op op, const std::vector<Bytes>& operands) {
  Bytes result(operands[0].size());
  reduce::visit_type(type, [&]<class T>(T) {
    for (std::size_t i = 0; i < result.size() / sizeof(T); ++i) {
      const T value = fold_element<T>(type, op, operands, i);
      std::memcpy(&result[i * sizeof value], &value, sizeof value);
    }
  });
  return result;
}

Bytes awkward_data(rw_dtype type, std::size_t count, std::uint64_t seed) {
  Bytes data(count * reduce::kTypeBytes[type]);
  reduce::visit_type(type, [&]<class T>(T) {
    for (std::size_t i = 0; i < count; ++i) {
      const std::uint64_t shared = mix(mix(1, i), 2) >> 8;
      const T value = awkward_element<T>(type, shared, mix(mix(shared, seed), 3));
      std::memcpy(&data[i * sizeof value], &value, sizeof value);
    }
  });
  return data;
}

std::ptrdiff_t first_difference(const std::byte* actual, const Bytes& expected) {
  if (expected.empty() || std::memcmp(actual, expected.data(), expected.size()) == 0) return -1;
  return std::mismatch(expected.begin(), expected.end(), actual).first - expected.begin();
}

}  // namespace rw::test
