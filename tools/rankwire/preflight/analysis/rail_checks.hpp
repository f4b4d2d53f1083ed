// What is wrong with a job's rails, apart from being slower than their peers.
#pragma once

#include <vector>

#include "rankwire/model/diagnosis.hpp"

namespace rw::tool::preflight::analysis {

/// `dead-link` and `wrong-data`, one for each pair of hosts.
std::vector<Finding> find_broken_rails(const std::vector<RailRate>& rails);

/// Leaves one finding of this code for each pair of hosts, and one for a host that is in three pairs, or with
/// three nodes in two. Its partners are then no longer named, so that one bad port does not fail a whole cluster.
void merge_by_cause(std::vector<Finding>& findings, Code code, std::size_t nodes);

/// One `below-nominal`, if no rail of some network comes near its own speed.
std::vector<Finding> find_shared_shortfall(const std::vector<RailRate>& rails);

/// A whole network that is much slower than another of the same kind between the same hosts.
std::vector<Finding> find_uneven_rails(const std::vector<RailRate>& rails, Level level);

/// One `mtu-mismatch` for each set of hosts whose MTU differs from the usual one of a network that carries data.
std::vector<Finding> find_mtu_mismatches(const plan::Plan& plan);

}  // namespace rw::tool::preflight::analysis
