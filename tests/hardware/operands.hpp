// Operands on which a wrong order, a second rounding or a flushed denormal changes the result, and that result.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "reduce/types.hpp"

namespace rw::gpu {

using Bytes = std::vector<std::byte>;

/// One buffer for each rank. Floating-point ones mix large values that cancel with small ones that they absorb, and
/// with NaNs, infinities, signed zeros and denormals.
std::vector<Bytes> make_operands(rw_dtype type, std::size_t count, int ranks, std::uint64_t seed);

/// The host's scalar arithmetic, in the order of `operands`.
Bytes fold_on_host(std::span<const Bytes> operands, rw_dtype type, rw_op op);

}  // namespace rw::gpu
