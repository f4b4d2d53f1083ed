// Which ranks are measured together. Pure, so every rank forms the same groups.
#pragma once

#include <cstdint>
#include <vector>

#include "rankwire/model/nodes.hpp"

namespace rw::tool::preflight::analysis {

using Group = std::vector<int>;

/// Groups that share no rank, and so run at once. A rank in none of them is idle.
using Pass = std::vector<Group>;

/// Each node's ranks, cut into runs of `size`. What is left over forms a smaller group, so no rank goes untested.
Pass intra_groups(const std::vector<Node>& nodes, std::size_t size);

/// Runs of `size` nodes with all their ranks. Two or more that are left over form a smaller group; a single one is
/// tested in a second pass, with the nodes before it.
std::vector<Pass> inter_groups(const std::vector<Node>& nodes, std::size_t size);

/// Equal local ranks of adjacent nodes, the sender first: one way, then back. The last node of an odd number pairs
/// with the one before it, in two more passes.
std::vector<Pass> p2p_pairs(const std::vector<Node>& nodes);

/// For each local rank, that rank of every node that has it, in the order of the nodes.
Pass rings(const std::vector<Node>& nodes);

}  // namespace rw::tool::preflight::analysis
