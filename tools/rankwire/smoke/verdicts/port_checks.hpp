// The roll call of a node's RDMA ports.
#pragma once

#include "rankwire/model/rules.hpp"
#include "rankwire/smoke/verdicts/result.hpp"

namespace rw::tool::smoke::verdicts {

/// `list` is in NCCL_IB_HCA's grammar. Without one, the ports whose link is up are selected.
std::vector<PortResult> call_ports(const topology::HostFacts& host, const std::string& list);

CheckResults check_ports(const std::vector<PortResult>& ports, const std::string& list, std::optional<int> expected);

}  // namespace rw::tool::smoke::verdicts
