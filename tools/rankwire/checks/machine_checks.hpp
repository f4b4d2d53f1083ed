// The rules about a machine's GPU wiring, which `topo` and `preflight` share. They read facts and touch nothing.
#pragma once

#include <vector>

#include "rankwire/model/rules.hpp"
#include "topology/machine.hpp"
#include "topology/visible_gpus.hpp"

namespace rw::tool::checks {

/// `is_renumbered`: the machine itself has other numbers for these GPUs, so no remedy may name them.
CheckResults check_machine(const topology::Machine& machine, const topology::VisibleGpus& visible,
                           bool is_renumbered = false);

/// "GPU 3", or "GPUs 4,7".
std::string name_gpus(std::span<const int> gpus);

}  // namespace rw::tool::checks
