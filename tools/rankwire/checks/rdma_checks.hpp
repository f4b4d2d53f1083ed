// The rules about a host's RDMA ports, and the settings that steer NCCL to them.
#pragma once

#include "rankwire/model/nodes.hpp"
#include "rankwire/model/rules.hpp"

namespace rw::tool::checks {

CheckResults check_rdma(const Node& node, bool has_other_nodes);

}  // namespace rw::tool::checks
