// The checked pattern that a link must carry before it carries a job's data.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "transport/channel.hpp"
#include "transport/stream.hpp"

namespace rw::transport {

/// Sends the pattern for `seed` on a fresh channel. Each link and direction should have its own seed, so that a
/// connection to the wrong peer fails too.
void send_probe(Channel& channel, std::uint64_t seed);

/// Nothing if the pattern has not arrived yet; else an empty string if it is right, or what is wrong with it.
std::optional<std::string> check_probe(Channel& channel, std::uint64_t seed);

/// The same for one hop of a path, so that a failure names its rail. These wait, and fail with RW_ERROR_LINK.
Status send_probe(Stream& stream, std::uint64_t seed, Deadline deadline);
Status check_probe(Stream& stream, std::uint64_t seed, Deadline deadline);

}  // namespace rw::transport
