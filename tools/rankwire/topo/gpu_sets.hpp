// What a machine's wiring says about a direct all-reduce, in which each GPU stores into the others' memory.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "topology/machine.hpp"
#include "util/status.hpp"

namespace rw::tool::topo {

using topology::DevicePath;
using topology::GpuPair;
using topology::GpuState;
using topology::Machine;
using topology::MachineGpu;
using topology::MachineNic;
using topology::gpus::DriverState;
using topology::system::PciePath;

/// The kind of link that the machine's GPUs can have.
inline const char* link_name(const Machine& machine) { return machine.uses_rocm ? "XGMI" : "NVLink"; }

inline std::optional<bool> is_linked(const Machine& machine, GpuPair pair) {
  const DevicePath path = machine.path(pair.first, pair.second);
  return machine.uses_rocm ? path.xgmi : path.nvlink;
}

struct SetVerdict {
  std::vector<int> gpus;
  std::optional<bool> is_safe;  ///< By what is advertised. A job also tests each pair.
  std::string reason;
  std::optional<GpuPair> culprit = {};  ///< The pair that makes it unsafe, or unknown.
};

/// By the rule with which a job chooses its path, with XGMI in NVLink's place on AMD.
SetVerdict judge_set(const Machine& machine, std::span<const int> gpus);

struct Pick {
  SetVerdict verdict;
  bool is_exhaustive = true;  ///< Otherwise there were too many sets to try, and a better one may exist.
};

/// The best `count` of `candidates`: the safest, then the one with the most links, then the one with the best worst
/// pair.
Result<Pick> pick_gpus(const Machine& machine, std::span<const int> candidates, int count);

/// From the value of --gpus, such as "0,1,4-7".
Result<std::vector<int>> parse_gpus(const Machine& machine, std::string_view list);

}  // namespace rw::tool::topo
