#pragma once

#include "rankwire/report/json_parts.hpp"
#include "topology/machine.hpp"
#include "topology/visible_gpus.hpp"

namespace rw::tool::topo {

/// The keys of `topo --json` that describe the machine. Unknown is null.
report::Json machine_json(const topology::Machine& machine, const topology::CudaVariables& variables,
                          const topology::VisibleGpus& visible);

}  // namespace rw::tool::topo
