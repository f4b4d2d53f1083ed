// The rules about what came of testing a node's GPUs.
#pragma once

#include "rankwire/model/rules.hpp"
#include "rankwire/smoke/verdicts/config.hpp"
#include "rankwire/smoke/verdicts/result.hpp"

namespace rw::tool::smoke::verdicts {

CheckResults check_trials(const NodeResult& node, const SmokeConfig& config);

}  // namespace rw::tool::smoke::verdicts
