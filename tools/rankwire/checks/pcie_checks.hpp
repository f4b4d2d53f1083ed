// The rules about what lies between a job's GPUs and its RDMA ports on PCIe.
#pragma once

#include "rankwire/model/nodes.hpp"
#include "rankwire/model/rules.hpp"

namespace rw::tool::checks {

/// `machine` is the node's, and `gpus` are those of the job.
CheckResults check_pcie(const Node& node, const topology::Machine& machine, const std::vector<int>& gpus);

}  // namespace rw::tool::checks
