#pragma once

#include "plan/plan.hpp"
#include "util/settings.hpp"

namespace rw::dropin {

/// Whether NCCL's data would be lost on that rank's cables. It cannot relay, and unless it has been told to go by
/// subnets, it expects each port to reach the same port of every other host.
bool defeats_nccl(const plan::Plan& plan, int rank, const Environment& environment);

}  // namespace rw::dropin
