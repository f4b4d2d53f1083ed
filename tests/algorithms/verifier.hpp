// Runs all ranks' schedules on symbols instead of numbers. A fold of a and b gives the text "(a+b)", so any other
// order or grouping, and any rounding on the way, gives another text.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "algorithms/generate.hpp"

namespace rw::test {

struct Scenario {
  std::vector<algorithms::Schedule> schedules;
  /// The symbol that a rank's output block must hold for a chunk; empty if it must stay untouched.
  std::function<std::string(int rank, int block, int chunk)> expected;
  int output_blocks = 1;
  int chunks = 1;
  /// If set: the output block that shares memory with a given input block. Negative for none.
  std::function<int(int rank, int input_block)> aliased_output = {};
  std::function<bool(int a, int b)> linked = [](int, int) { return true; };
  unsigned seed = 0;  ///< Chooses the order in which ranks take turns.
};

std::string input_symbol(int rank, int block, int chunk);

/// The sum of all ranks' inputs in rank order, rounded once.
std::string canonical_sum(int size, int block, int chunk);

/// Empty if each output is as expected, nothing deadlocks or is left over, no input or live slot is overwritten,
/// everything fits its slot, and only real links are used. Otherwise the first violation.
std::string verify(const Scenario& scenario);

using Generator = std::function<algorithms::Schedule(algorithms::RankInfo)>;

Scenario scenario_of(int size, const Generator& generate);
/// Expects the canonical sum in every slice.
Scenario all_reduce_of(int size, const Generator& generate);

inline int same_block(int /*rank*/, int block) { return block; }

/// Verifies out of place and in place, with fewer and with more chunks than a channel has slots.
void expect_sound(Scenario scenario, const std::function<int(int, int)>& in_place = same_block);

}  // namespace rw::test
