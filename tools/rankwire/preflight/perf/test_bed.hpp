// What the performance tests run on. Every call that takes a TestBed is collective and gives every rank the same data.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "rankwire/devices/accelerator.hpp"
#include "rankwire/devices/team.hpp"
#include "rankwire/measure/sweep.hpp"
#include "rankwire/preflight/analysis/groups.hpp"
#include "rankwire/preflight/analysis/retest.hpp"
#include "rankwire/preflight/perf/config.hpp"

namespace rw::tool::preflight::perf {

struct TestBed {
  const devices::Team& job;
  const plan::Plan& plan;              ///< It numbers the ranks as `job` does.
  const std::vector<RankView>& ranks;  ///< All that started.
  const std::vector<Node>& nodes;      ///< Those that are left, along the cables if those form a ring or a line.
  const PerfConfig& config;
  const analysis::Baseline& baseline;
  bool any_order;  ///< RANKWIRE_REDUCTION=fastest: sums need not be in rank order.
  /// Called after each size, with its measurement for every group.
  std::function<void(const TestRun&, std::span<const Measurement>)> on_progress;
  const devices::Accelerator* gpu = nullptr;   ///< Null: the tests run on host memory.
  const devices::Accelerator* nccl = nullptr;  ///< If set, each collective is also timed through plain NCCL.
  std::vector<Finding> causes = {};  ///< Slow and dead links and nodes that are known, and need no more retests.

  const std::string& host_of(int number) const { return ranks[number].host.name; }
};

// Each fills in `run`. A test that cannot run gives its reason and measures nothing. If the job fails, what was
// measured until then is kept.
Status measure_gemm(const TestBed& bed, TestRun& run);
Status measure_collective(const TestBed& bed, TestRun& run);
Status measure_rails(const TestBed& bed, TestRun& run);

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
