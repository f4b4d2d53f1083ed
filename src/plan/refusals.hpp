// What makes a plan unacceptable, in words that say what to change.
#pragma once

#include "plan/plan.hpp"

namespace rw::plan {

/// The plan's routes may be asked for only if this finds nothing.
Status find_refusal(const Plan& plan);

/// Why two host records are not joined by RDMA.
std::string why_no_verbs(const Plan& plan, int a, int b);

}  // namespace rw::plan
