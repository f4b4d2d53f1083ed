#pragma once

#include "rankwire/report/drawing.hpp"
#include "topology/machine.hpp"

namespace rw {

/// GPUs and NICs in their PCIe switches and NUMA nodes, with the NVLink or XGMI links above them.
Drawing draw_machine(const Machine& machine);

}  // namespace rw
