// Test data, and the results that it must give.
//
// A pattern repeats after a prime number of elements. So a gigabyte is filled and checked at the speed of memcpy, yet
// data that lands a whole number of chunks or pages from its place does not match.
#pragma once

#include <rankwire/rankwire.h>

#include <cstddef>
#include <cstdint>
#include <vector>

namespace rw::tool::devices {

struct PatternKey {
  rw_dtype type = RW_F32;
  rw_op op = RW_SUM;
  std::uint32_t seed = 0;  ///< Changes between checks, so that stale data does not pass.
  /// Normally a sum in anything but rank order gives other bits. This asks for values that every order gets right.
  bool any_order = false;
};

class Pattern {
 public:
  static constexpr std::size_t kPeriod = 4099;

  /// The input of one rank.
  static Pattern of_rank(const PatternKey& key, int rank);

  /// The inputs of `ranks` ranks, folded by the scalar arithmetic.
  static Pattern reduced(const PatternKey& key, int ranks);

  void fill(std::byte* buffer, std::size_t count) const;

  /// How many of the `count` elements differ, in any bit, from the pattern's elements from `first` on.
  std::uint64_t count_wrong(const std::byte* buffer, std::size_t count, std::size_t first = 0) const;

 private:
  template <class Element>
  explicit Pattern(Element element);

  std::size_t element_bytes_;
  std::vector<std::byte> period_;
};

/// A well-mixed function of three numbers (the finaliser of SplitMix64).
constexpr std::uint64_t scramble(std::uint64_t seed, std::uint64_t stream, std::uint64_t index) {
  std::uint64_t x = (seed << 48 ^ stream << 28 ^ index) + 0x9E3779B97F4A7C15;
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

}  // namespace rw::tool::devices
