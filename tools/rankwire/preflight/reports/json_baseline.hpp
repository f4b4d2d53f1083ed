#pragma once

#include <string>
#include <vector>

#include "rankwire/preflight/analysis/baseline.hpp"
#include "util/status.hpp"

namespace rw::tool::preflight::reports {

/// The rates in an earlier run's <name>.json, without those that it found slow or wrong.
Result<std::vector<analysis::BaselineRate>> read_baseline(const std::string& path);

}  // namespace rw::tool::preflight::reports
