// The element types and operations as run-time values: names, sizes, and the way back to C++ types.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>
#include <type_traits>

#include "reduce/arithmetic.hpp"

namespace rw::reduce {

inline constexpr int kTypeCount = 8;
inline constexpr int kOpCount = 5;

/// Indexed by rw_dtype and by rw_op.
inline constexpr std::array<std::string_view, kTypeCount> kTypeNames = {"f32", "f64", "f16", "bf16",
                                                                        "i8",  "u8",  "i32", "i64"};
inline constexpr std::array<std::size_t, kTypeCount> kTypeBytes = {4, 8, 2, 2, 1, 1, 4, 8};
inline constexpr std::array<std::string_view, kOpCount> kOpNames = {"sum", "prod", "min", "max", "avg"};

constexpr bool is_valid(rw_dtype type) { return type >= 0 && type < kTypeCount; }
constexpr bool is_valid(rw_op op) { return op >= 0 && op < kOpCount; }

/// Calls `visitor(T{})` with the C++ type of a valid `type`.
template <class Visitor>
constexpr decltype(auto) visit_type(rw_dtype type, Visitor&& visitor) {
  // NOLINTBEGIN(bugprone-branch-clone): the branches differ in type
  switch (type) {
    case RW_F32: return visitor(float{});
    case RW_F64: return visitor(double{});
    case RW_F16: return visitor(F16{});
    case RW_BF16: return visitor(Bf16{});
    case RW_I8: return visitor(std::int8_t{});
    case RW_U8: return visitor(std::uint8_t{});
    case RW_I32: return visitor(std::int32_t{});
    default: return visitor(std::int64_t{});
  }
  // NOLINTEND(bugprone-branch-clone)
}

/// Calls `visitor(std::integral_constant<rw_op, op>{})` for a valid `op`.
template <class Visitor>
constexpr decltype(auto) visit_op(rw_op op, Visitor&& visitor) {
  // NOLINTBEGIN(bugprone-branch-clone): the branches differ in type
  switch (op) {
    case RW_SUM: return visitor(std::integral_constant<rw_op, RW_SUM>{});
    case RW_PROD: return visitor(std::integral_constant<rw_op, RW_PROD>{});
    case RW_MIN: return visitor(std::integral_constant<rw_op, RW_MIN>{});
    case RW_MAX: return visitor(std::integral_constant<rw_op, RW_MAX>{});
    default: return visitor(std::integral_constant<rw_op, RW_AVG>{});
  }
  // NOLINTEND(bugprone-branch-clone)
}

}  // namespace rw::reduce
