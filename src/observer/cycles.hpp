// Finds ranks that are blocked on each other, in a cycle of any length and through any communicators.
//
// A blocked rank sends a letter to the one that it waits for. If that has not made the matching call and is blocked
// too, it adds its own wait and passes the letter on. One that comes back is proof: none of those ranks can be the
// first to go on. Only the letter of one rank of a cycle gets all the way round.
#pragma once

#include <span>

#include "observer/job.hpp"

namespace rw::observer {

/// Null if this process has no such rank.
Group* find_group(std::span<Job* const> jobs, std::uint64_t id, int rank);

/// Sends the letters that are due, and fails the groups whose cycle has been found.
void search_for_cycles(std::span<Job* const> jobs, Clock::time_point now);

void follow_cycle(std::span<Job* const> jobs, Group& group, Letter letter, Clock::time_point now);

}  // namespace rw::observer
