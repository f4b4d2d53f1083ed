#pragma once

#include "rankwire/report/json_parts.hpp"
#include "topology/machine.hpp"
#include "topology/visible_gpus.hpp"

namespace rw {

/// The keys of `topo --json` that describe the machine. Unknown is null.
Json machine_json(const Machine& machine, const CudaVariables& variables, const VisibleGpus& visible);

}  // namespace rw
