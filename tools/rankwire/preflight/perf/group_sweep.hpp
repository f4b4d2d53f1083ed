// Runs a sweep in several groups at once, and then measures the suspects among them alone.
#pragma once

#include "rankwire/measure/sweep.hpp"
#include "rankwire/preflight/analysis/groups.hpp"
#include "rankwire/preflight/perf/test_bed.hpp"

namespace rw::tool::preflight::perf {

struct GroupSweep {
  std::string label;
  analysis::Pass groups;
  measure::Sweep sweep;  ///< Its workload is made only on ranks that are in a group. It needs no `record`.
  std::function<void(Measurement&)> add_rates;
  /// Groups with the same answer should be equally fast. An empty one has no peers.
  std::function<std::string(const analysis::Group&)> class_of;
};

Status sweep_groups(const TestBed& bed, TestRun& run, const GroupSweep& plan);

/// The group that holds `number`, or null.
const analysis::Group* group_of(const analysis::Pass& groups, int number);

/// The memory that a rank's default sizes may take: together, a quarter of what the tightest node has to spare.
std::uint64_t bytes_to_spare(const std::vector<Node>& nodes);

}  // namespace rw::tool::preflight::perf
