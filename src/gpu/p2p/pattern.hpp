// The bytes with which a pair of GPUs is tested, for host and device.
#pragma once

#include <cstdint>

#include "reduce/arithmetic.hpp"

namespace rw::gpu::p2p {

/// Stored in one access, as the collectives' kernels store.
struct alignas(16) PatternWord {
  std::uint64_t low;
  std::uint64_t high;
};

/// Differs with the place and with the seed, so that neither stale nor misplaced bytes pass.
RW_HOST_DEVICE PatternWord pattern_word(std::uint64_t seed, std::uint64_t index) {
  const std::uint64_t product = (seed + index + 1) * 0x9E3779B97F4A7C15U;
  return {product, ~(product ^ product >> 29) * 0xBF58476D1CE4E5B9U};
}

/// The argument of the kernel rw_store_pattern, in which thread i stores word i.
struct PatternCall {
  PatternWord* target;
  std::uint64_t seed;
};

}  // namespace rw::gpu::p2p
