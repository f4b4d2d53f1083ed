// What a process's communicators know of each other: a rank that is blocked in one of them must not be blamed for its
// absence from another.
#pragma once

#include <cstdint>
#include <optional>

namespace rw::monitor {

/// Tells this process from all others in a job, on any host.
std::uint64_t process_id();

/// Records the process that a call on `communicator` is blocked on, or that there is none.
void note_blocked(const void* communicator, std::optional<std::uint64_t> process);

/// Records that such a call has given up. For a moment the process still counts as blocked, for each communicator on
/// which it has made no call since.
void note_given_up(std::uint64_t process);

/// The process that a call on any other communicator is blocked on. `calls` counts those made on this one.
std::optional<std::uint64_t> blocked_elsewhere_on(const void* communicator, std::uint64_t calls);

void forget_communicator(const void* communicator);

}  // namespace rw::monitor
