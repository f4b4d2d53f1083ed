#pragma once

#include <vector>

#include "rankwire/devices/team.hpp"
#include "rankwire/model/diagnosis.hpp"

namespace rw::tool::measure {

enum class Memory : std::uint8_t { kHost, kDevice };

/// Collective. Which transports the library chose, and why.
Result<std::vector<LinkUse>> survey_links(const devices::Team& job, const std::string& own_host,
                                          Memory memory = Memory::kHost);

}  // namespace rw::tool::measure
