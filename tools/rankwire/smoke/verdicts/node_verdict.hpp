// Judges one node: by preflight's rules, more strictly, and by those that need a GPU under load or a stated
// expectation.
#pragma once

#include "rankwire/checks/checks.hpp"
#include "rankwire/smoke/verdicts/config.hpp"
#include "rankwire/smoke/verdicts/evidence.hpp"

namespace rw::tool::smoke::verdicts {

checks::BusyRules busy_rules_of(const SmokeConfig& config);

/// It reads the evidence and touches nothing.
NodeResult judge_node(Evidence evidence, const SmokeConfig& config);

}  // namespace rw::tool::smoke::verdicts
