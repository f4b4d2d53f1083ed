// The little of torch that DeepSpeed's shared-memory all-reduce names. With this in place of torch's headers, its
// source builds unchanged in seconds, and the race times its kernel with no dispatcher or Python around it.
#pragma once

#include <unistd.h>

#include <atomic>
#include <bit>
#include <cassert>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace c10 {
enum class ScalarType : std::uint8_t { BFloat16, Half, Float };  // NOLINT(readability-identifier-naming)
}

namespace at {

/// For the elements that do not fill a vector. The race has no NaNs to keep.
struct BFloat16 {
  BFloat16(float value) {
    const auto wide = std::bit_cast<std::uint32_t>(value);
    bits = (wide + 0x7FFF + (wide >> 16 & 1)) >> 16;
  }
  operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

  std::uint16_t bits;
};

using Half = BFloat16;  // The race has no f16.

}  // namespace at

namespace torch {

struct Tensor {
  void* data_ptr() const { return data; }
  c10::ScalarType scalar_type() const { return type; }

  void* data;
  c10::ScalarType type;
};

}  // namespace torch
