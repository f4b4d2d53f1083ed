#pragma once

#include "topology/machine.hpp"

namespace rw::topology {

/// Machine::nvlink_islands(), for XGMI.
inline std::vector<std::vector<int>> xgmi_islands(Machine machine) {
  for (DevicePath& path : machine.paths) path.nvlink = path.xgmi;
  return machine.nvlink_islands();
}

/// By the kind of link that the machine's GPUs can have.
inline std::vector<std::vector<int>> islands_of(const Machine& machine) {
  return machine.uses_rocm ? xgmi_islands(machine) : machine.nvlink_islands();
}

}  // namespace rw::topology
