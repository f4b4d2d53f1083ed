#pragma once

#include <vector>

#include "rankwire/model/diagnosis.hpp"
#include "rankwire/devices/team.hpp"

namespace rw {

enum class Memory : std::uint8_t { kHost, kDevice };

/// Collective. Which transports the library chose, and why.
Result<std::vector<LinkUse>> survey_links(const Team& job, const std::string& own_host, Memory memory = Memory::kHost);

}  // namespace rw
