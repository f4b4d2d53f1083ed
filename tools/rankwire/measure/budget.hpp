// Fits a sweep of sizes into a time budget. The defaults suit GPUs, and would take many minutes on host memory.
// These are pure functions, so ranks that pass the same agreed timings take the same decisions.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "util/status.hpp"

namespace rw::tool::measure {

struct Repeats {
  int warmup = 0;
  int iterations = 0;

  bool operator==(const Repeats&) const = default;
};

/// The fewest timed calls whose median ignores one disturbed call.
inline constexpr int kMinIterations = 3;

/// What one size cost its slowest rank.
struct Cost {
  std::uint64_t size = 0;
  double overhead_seconds = 0;  ///< Allocating, filling and checking.
  double call_seconds = 0;
};

/// Halves each size until it is at most `largest`, and drops the repeats. Ascending.
std::vector<std::uint64_t> cap_sizes(const std::vector<std::uint64_t>& sizes, std::uint64_t largest);

/// The largest of `wanted`, half of it, and so on, that is above the last size and is expected to take at most
/// `seconds`. Cost grows with size to the power of `exponent`.
std::optional<std::uint64_t> fit_size(std::uint64_t wanted, const Cost& last, int exponent, double seconds);

/// Scales warm-up and iterations down together, to no fewer than kMinIterations.
Repeats fit_repeats(Repeats wanted, double call_seconds, double seconds);

/// Refuses a size that would only wake the out-of-memory killer.
Status check_buffers_fit(std::uint64_t message_bytes, int local_ranks, std::uint64_t usable_bytes);

}  // namespace rw::tool::measure
