// The rules about what came of testing a node's GPUs.
#pragma once

#include "diagnose/rules.hpp"
#include "diagnose/smoke/config.hpp"
#include "diagnose/smoke/result.hpp"

namespace rw {

CheckResults check_trials(const NodeResult& node, const SmokeConfig& config);

}  // namespace rw
