#pragma once

#include <string>
#include <vector>

#include "util/status.hpp"
#include "rankwire/preflight/analysis/baseline.hpp"

namespace rw {

/// The rates in an earlier run's <name>.json, without those that it found slow or wrong.
Result<std::vector<BaselineRate>> read_baseline(const std::string& path);

}  // namespace rw
