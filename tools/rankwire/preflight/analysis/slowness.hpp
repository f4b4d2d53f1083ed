// From the rates that a retest found slow to one finding for each cause.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "rankwire/checks/checks.hpp"

namespace rw::tool::preflight::analysis {

/// `slow-node`, `slow-link`, `slow-group` and `slow-cluster`, all as warnings. What `dead_links` explain is left out.
std::vector<Finding> find_slowness(std::span<const TestRun* const> runs, std::span<const Finding> dead_links,
                                   const Diagnosis& diagnosis, const checks::Policy& policy = {});

/// Whether one of these findings would make traffic among `hosts` slow.
bool explains(std::span<const Finding> causes, const std::vector<std::string>& hosts, bool has_relays);

}  // namespace rw::tool::preflight::analysis
