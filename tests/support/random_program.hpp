#pragma once

#include <rankwire/rankwire.h>

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace rw::test {

/// This many calls make each kind of call at least once.
inline constexpr int kCallsInARound = 13;

/// One rank's side of a seeded program of collectives, each checked against the scalar reference.
void run_random_program(rw_comm* comm, unsigned seed, int calls, std::size_t max_bytes = SIZE_MAX);

/// The buffers of a call that has returned, which the program has overwritten and which nobody else may change.
struct SpentBuffers {
  std::array<std::vector<std::byte>, 2> ordinary;
  std::vector<std::span<std::byte>> parts;

  void overwrite(std::vector<std::span<std::byte>> buffers);
  /// Those from rw_alloc last only as long as their communicator.
  void expect_untouched() const;
};

struct ProgramOptions {
  std::size_t max_bytes = SIZE_MAX;
  /// Only all-reduces that peers run on each other's rw_alloc buffers.
  bool shares_buffers = false;
  /// Runs just before the allocations, and just before each call.
  std::function<void()> before_step = [] {};
  /// The data repeats after so many elements, which spares the scalar reference most of its time. Take a prime, so that
  /// a chunk in the wrong place still differs.
  std::size_t period = SIZE_MAX;
};

/// The same, but a call that fails only ends the program. A wrong result still fails the test. `spent` is left with the
/// last call's buffers.
rw_status try_random_program(rw_comm* comm, unsigned seed, int calls, const ProgramOptions& options,
                             SpentBuffers& spent);

}  // namespace rw::test
