// Which ranks and which rails are measured together. Pure, so every rank forms the same groups and rounds.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plan/plan.hpp"
#include "rankwire/model/diagnosis.hpp"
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
Pass rings(std::span<const Node> nodes);

/// Above this many nodes, each meets only kSampledPartners others.
inline constexpr int kMaxNodesInFullScan = 64;
inline constexpr int kSampledPartners = 16;

/// Hops that are timed at once. They join disjoint pairs of hosts, and no rank has two.
using Round = std::vector<plan::Hop>;

struct ScanRounds {
  std::vector<Round> rounds;
  std::string coverage;  ///< In words.
};

ScanRounds plan_scan(const plan::Plan& plan);

/// The entry for a hop that has not been timed yet.
RailRate describe_rail(const plan::Plan& plan, const plan::Hop& hop);

/// What the rails allow `test`: their nominal speeds, or else what `scanned` found. Empty if neither is known.
std::optional<RateLimit> rate_limit(const plan::Plan& plan, const PerfTest& test, const std::vector<RailRate>& scanned);

}  // namespace rw::tool::preflight::analysis
