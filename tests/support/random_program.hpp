#pragma once

#include <rankwire/rankwire.h>

#include <cstdint>
#include <functional>

namespace rw::test {

/// This many calls make each kind of call at least once.
inline constexpr int kCallsInARound = 13;

/// One rank's side of a seeded program of collectives, each checked against the scalar reference.
void run_random_program(rw_comm* comm, unsigned seed, int calls, std::size_t most_bytes = SIZE_MAX);

/// The same, but a call that fails only ends the program. A wrong result still fails the test. `before_step` runs
/// just before the allocations, and just before each call.
rw_status try_random_program(
    rw_comm* comm, unsigned seed, int calls, std::size_t most_bytes = SIZE_MAX,
    const std::function<void()>& before_step = [] {});

}  // namespace rw::test
