// Which rails the link scan times, and when. Pure, so every rank makes the same rounds.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/plan.hpp"
#include "rankwire/model/diagnosis.hpp"

namespace rw::tool::preflight::analysis {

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
