#pragma once

#include "rankwire/report/drawing.hpp"
#include "topology/machine.hpp"

namespace rw::tool::topo {

/// GPUs and NICs in their PCIe switches and NUMA nodes, with the NVLink or XGMI links above them.
report::Drawing draw_machine(const topology::Machine& machine);

}  // namespace rw::tool::topo
