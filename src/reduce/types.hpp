// The element types and operations as run-time values: names, sizes, and the way back to C++ types.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>
#include <type_traits>

#include "reduce/arithmetic.hpp"

namespace rw::reduce {

inline constexpr int kTypeCount = 14;
inline constexpr int kOpCount = 8;  ///< Those that fold. RW_PREMUL_SUM has become RW_SUM by then.

/// Indexed by rw_dtype and by rw_op.
inline constexpr std::array<std::string_view, kTypeCount> kTypeNames = {
    "f32", "f64", "f16", "bf16", "i8", "u8", "i32", "i64", "i16", "u16", "u32", "u64", "f8e4m3", "f8e5m2"};
inline constexpr std::array<std::size_t, kTypeCount> kTypeBytes = {4, 8, 2, 2, 1, 1, 4, 8, 2, 2, 4, 8, 1, 1};
inline constexpr std::array<std::string_view, kOpCount> kOpNames = {"sum", "prod", "min", "max",
                                                                    "avg", "band", "bor", "bxor"};

constexpr bool is_valid(rw_dtype type) { return type >= 0 && type < kTypeCount; }
constexpr bool is_valid(rw_op op) { return op >= 0 && op < kOpCount; }

constexpr bool is_integer(rw_dtype type) { return type >= RW_I8 && type <= RW_U64; }

constexpr bool can_fold(rw_dtype type, rw_op op) {
  return is_valid(type) && is_valid(op) && (is_integer(type) || !is_bitwise(op));
}

struct TypeAndOp {
  rw_dtype type;
  rw_op op;
};

/// Every pair that can fold.
inline constexpr auto kReductions = [] {
  std::array<TypeAndOp, 94> pairs = {};
  std::size_t count = 0;
  for (int i = 0; i < kTypeCount * kOpCount; ++i) {
    const TypeAndOp pair{static_cast<rw_dtype>(i / kOpCount), static_cast<rw_op>(i % kOpCount)};
    if (can_fold(pair.type, pair.op)) pairs[count++] = pair;
  }
  return pairs;
}();
static_assert(kReductions.back().type == kTypeCount - 1, "the array is too long");

// NOLINTBEGIN(bugprone-branch-clone): the branches differ in type

/// Calls `visitor(T{})` with the C++ type of a floating-point `type`.
template <class Visitor>
RW_INLINE_ON_DEVICE constexpr decltype(auto) visit_float(rw_dtype type, Visitor&& visitor) {
  switch (type) {
    case RW_F32: return visitor(float{});
    case RW_F64: return visitor(double{});
    case RW_F16: return visitor(F16{});
    case RW_BF16: return visitor(Bf16{});
    case RW_F8E4M3: return visitor(F8E4M3{});
    default: return visitor(F8E5M2{});
  }
}

/// The same for any valid `type`.
template <class Visitor>
RW_INLINE_ON_DEVICE constexpr decltype(auto) visit_type(rw_dtype type, Visitor&& visitor) {
  switch (type) {
    case RW_I8: return visitor(std::int8_t{});
    case RW_U8: return visitor(std::uint8_t{});
    case RW_I16: return visitor(std::int16_t{});
    case RW_U16: return visitor(std::uint16_t{});
    case RW_I32: return visitor(std::int32_t{});
    case RW_U32: return visitor(std::uint32_t{});
    case RW_I64: return visitor(std::int64_t{});
    case RW_U64: return visitor(std::uint64_t{});
    default: return visit_float(type, visitor);
  }
}

/// The same, but every integer counts as unsigned. In sums and products, which wrap, that gives the same bits.
template <class Visitor>
RW_INLINE_ON_DEVICE constexpr decltype(auto) visit_wrapping_type(rw_dtype type, Visitor&& visitor) {
  if (type == RW_I8 || type == RW_U8) return visitor(std::uint8_t{});
  if (type == RW_I16 || type == RW_U16) return visitor(std::uint16_t{});
  if (type == RW_I32 || type == RW_U32) return visitor(std::uint32_t{});
  if (type == RW_I64 || type == RW_U64) return visitor(std::uint64_t{});
  return visit_float(type, visitor);
}

template <rw_op Op>
using OpConstant = std::integral_constant<rw_op, Op>;

/// Calls `visitor(OpConstant<op>{})` for an `op` that can fold a T.
template <class T, class Visitor>
RW_INLINE_ON_DEVICE constexpr decltype(auto) visit_op(rw_op op, Visitor&& visitor) {
  if constexpr (std::is_integral_v<T>) {
    if (op == RW_BAND) return visitor(OpConstant<RW_BAND>{});
    if (op == RW_BOR) return visitor(OpConstant<RW_BOR>{});
    if (op == RW_BXOR) return visitor(OpConstant<RW_BXOR>{});
  }
  switch (op) {
    case RW_SUM: return visitor(OpConstant<RW_SUM>{});
    case RW_PROD: return visitor(OpConstant<RW_PROD>{});
    case RW_MIN: return visitor(OpConstant<RW_MIN>{});
    case RW_MAX: return visitor(OpConstant<RW_MAX>{});
    default: return visitor(OpConstant<RW_AVG>{});
  }
}

// NOLINTEND(bugprone-branch-clone)

/// Calls `visitor(T{}, OpConstant<op>{})` for a pair that can fold. Pairs that give the same bits share a T, and so
/// their code. A bitwise operation gets `Word`, whatever the size of `type`.
template <class Word, class Visitor>
RW_INLINE_ON_DEVICE constexpr decltype(auto) visit_fold(rw_dtype type, rw_op op, Visitor&& visitor) {
  return visit_op<Word>(op, [&](auto constant) {
    constexpr rw_op kOp = decltype(constant)::value;
    const auto with_op = [&](auto element) { return visitor(element, constant); };
    if constexpr (is_bitwise(kOp)) {
      return with_op(Word{});
    } else if constexpr (kOp == RW_SUM || kOp == RW_PROD) {
      return visit_wrapping_type(type, with_op);
    } else {
      return visit_type(type, with_op);
    }
  });
}

}  // namespace rw::reduce
