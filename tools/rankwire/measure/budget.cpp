#include "rankwire/measure/budget.hpp"

#include "rankwire/model/units.hpp"

#include <algorithm>
#include <cmath>
#include <set>

namespace rw::tool::measure {

std::vector<std::uint64_t> cap_sizes(const std::vector<std::uint64_t>& sizes, std::uint64_t largest) {
  std::set<std::uint64_t> capped;
  for (std::uint64_t size : sizes) {
    while (size > largest && size > 1) size /= 2;
    capped.insert(size);
  }
  return {capped.begin(), capped.end()};
}

std::optional<std::uint64_t> fit_size(std::uint64_t wanted, const Cost& last, int exponent, double seconds) {
  const double last_seconds = last.overhead_seconds + (1 + kMinIterations) * last.call_seconds;
  for (std::uint64_t size = wanted; size > last.size; size /= 2) {
    const double growth = std::pow(static_cast<double>(size) / static_cast<double>(last.size), exponent);
    if (last_seconds * growth <= seconds) return size;
  }
  return std::nullopt;
}

Repeats fit_repeats(Repeats wanted, double call_seconds, double seconds) {
  const double needed = (wanted.warmup + wanted.iterations) * call_seconds;
  if (needed <= seconds) return wanted;
  const double share = seconds > 0 ? seconds / needed : 0;
  return {static_cast<int>(wanted.warmup * share),
          std::max(static_cast<int>(wanted.iterations * share), kMinIterations)};
}

Status check_buffers_fit(std::uint64_t message_bytes, int local_ranks, std::uint64_t usable_bytes) {
  if (2 * message_bytes <= usable_bytes / local_ranks) return {};
  return invalid_argument(
      "a size of {} does not fit: each rank needs two such buffers, and {} of memory is left for {}",
      show_bytes(message_bytes), show_bytes(usable_bytes), count_of(local_ranks, "rank"));
}

}  // namespace rw::tool::measure
