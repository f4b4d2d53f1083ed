// Everything that a preflight run has learned, as plain data. Every report is made from this.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "plan/plan.hpp"
#include "rankwire/model/finding.hpp"
#include "rankwire/model/nodes.hpp"
#include "rankwire/model/perf_tests.hpp"

namespace rw::tool {

/// The parts of the info report.
enum class Section : std::uint8_t { kHost, kGpu, kNetwork };

inline const char* name_of(Section section) {
  return std::array{"host", "gpu", "network"}.at(static_cast<int>(section));
}

/// One rule, applied to one node.
struct Check {
  std::string name;
  Section section = Section::kHost;
  std::string host;
  Outcome outcome = Outcome::kUnknown;
  std::string detail;
  bool sums_up = false;  ///< It is no rule, and repeats what the tests and the start-up found.

  void fields(auto& field) {
    field("check", name)("section", section)("host", host)("outcome", outcome)("detail", detail);
  }
};

/// One rank's timed calls at one size.
struct RankSample {
  int rank = 0;
  double median_us = 0;
  double min_us = 0;
  double max_us = 0;
  double wall_seconds = 0;  ///< With set-up, warm-up and checks.
  std::uint64_t wrong = 0;
  double p99_us = 0;

  void fields(auto& field) {
    field("rank", rank)("median_us", median_us)("min_us", min_us)("max_us", max_us)("wrong", wrong);
    field.wire_only(wall_seconds, p99_us);
  }
};

/// What came of measuring a suspect again, with the rest of the job idle. Rates are in the suspect's own unit.
struct Retest {
  double best = 0;
  double expected = 0;
  bool against_baseline = false;  ///< Otherwise its peers set the expectation.
  int trials = 0;                 ///< 0: others with the same end were retested in its place.
  bool is_slow = false;
};

/// One group of ranks at one size. For GEMM a group is one rank; for a one-way send, the sender and the receiver.
struct Measurement {
  std::string label;        ///< Names the configuration, such as "allreduce-2ranks".
  std::uint64_t size = 0;   ///< What was asked for: MB, the order of the matrices, or for latency bytes.
  std::uint64_t bytes = 0;  ///< What a rank passed; for GEMM, the three matrices.
  int warmup = 0;
  int iterations = 0;
  std::vector<RankSample> samples = {};
  double time_us = 0;    ///< The slowest rank's median.
  double busbw_gbs = 0;  ///< Zero for GEMM, which uses no link.
  std::optional<double> tflops = {};
  std::uint64_t wrong = 0;
  bool by_nccl = false;               ///< For comparison: NCCL did the work.
  std::optional<double> p99_us = {};  ///< The slowest rank's 99th percentile. Only the latency test has it.
  std::optional<Retest> retest = {};
  std::vector<std::string> hosts = {};  ///< In the order of the samples, each once.
  std::optional<double> baseline = {};

  bool is_slow() const { return retest && retest->is_slow; }
  /// TFLOPS for GEMM, else the bus bandwidth in GB/s.
  double rate() const { return tflops.value_or(busbw_gbs); }
  std::vector<int> ranks() const { return mapped(samples, &RankSample::rank); }
};

/// One direction of one rail, as the link scan measured it.
struct RailRate {
  std::string from;  ///< The host that sent.
  std::string to;
  std::string from_port = {};
  std::string to_port = {};
  std::string transport = {};
  std::string network = {};  ///< Rails of one network are each other's peers: a switch's, or all direct cables.
  std::optional<double> nominal_gbs = {};  ///< Of the slower end. Virtual interfaces have none.
  std::uint64_t bytes = 0;
  double gbs = 0;
  std::uint64_t wrong = 0;  ///< Bytes.
  std::string fault = {};   ///< Why it carried nothing, or stopped.
  std::optional<Retest> retest = {};
  std::optional<double> baseline = {};
  double busy_share = 0;     ///< How much of the time the busier end's core was not waiting for the rail.
  bool is_excluded = false;  ///< The plan found it dead, so it was never timed.

  bool is_slow() const { return retest && retest->is_slow; }
  /// What it can do: a retest outweighs the first figure.
  double best_gbs() const { return retest ? std::max(gbs, retest->best) : gbs; }
};

/// The most that the links under a test allow.
struct RateLimit {
  double gbs = 0;
  std::string source;  ///< Says whether it is nominal or measured, and of what.
};

struct TestRun {
  const PerfTest* test = nullptr;
  Outcome outcome = Outcome::kSkipped;
  std::string reason = {};  ///< Why it did not pass.
  std::string configuration = {};
  std::vector<std::string> notes = {};  ///< What the time budget changed, and what was covered.
  std::vector<Measurement> measurements = {};
  double seconds = 0;
  std::vector<RailRate> rails = {};  ///< The link scan has these instead of measurements.
  std::optional<RateLimit> limit = {};
  bool was_shrunk = false;  ///< To fit the time budget.
  bool has_begun = false;
  bool is_complete = false;  ///< It reached its end on every rank.
};

/// The pairs of ranks that use one transport for one reason.
struct LinkUse {
  std::string transport;
  std::string reason;
  std::string host;  ///< Set if both ends are on this host.
  int pairs = 0;

  void fields(auto& field) { field("transport", transport)("host", host)("pairs", pairs)("reason", reason); }
};

struct StartFailure {
  double timeout_seconds = 0;
  std::string master;
  std::string error;
};

struct Diagnosis {
  std::string generated;  ///< Local time, in ISO 8601.
  int world_size = 1;
  std::vector<Section> sections;   ///< Empty in perf-only mode.
  std::vector<std::string> notes;  ///< Flags that had no effect.
  std::vector<Node> nodes;
  std::vector<std::string> expected_hosts;  ///< By rank, if the launcher says.
  std::vector<LinkUse> links;
  std::shared_ptr<const plan::Plan> plan;  ///< Of the whole job. Null if the ranks never met.
  std::vector<Finding> dead_links;
  std::vector<Finding> incidents;         ///< What happened during the run: lost nodes, failed calls, port errors.
  std::vector<std::string> lost_hosts;    ///< Those that the tests went on without.
  bool strict = false;                    ///< Slowness fails.
  std::string baseline_path;              ///< Empty without a baseline.
  bool as_primus = false;                 ///< Reports carry Primus's titles.
  bool on_gpus = false;                   ///< Whether the tests used device memory.
  const char* device = "cpu";             ///< Or "cuda", or "hip".
  std::vector<std::string> gpu_failures;  ///< The pairs and paths that failed their test at start-up.
  std::vector<Finding> gpu_start;         ///< Each names a host whose GPUs could not be tested.
  std::vector<Check> checks;
  std::vector<TestRun> tests;  ///< Empty in info-only mode. A test that lost a node is here again, for the others.
  std::vector<Finding> findings;
  std::optional<StartFailure> start_failure;
  bool is_finished = false;  ///< The nodes that were left reached the end.
};

}  // namespace rw::tool
