// From preflight's flags to what it will do. All of this is settled before any rank starts or waits for another.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "rankwire/measure/budget.hpp"
#include "rankwire/model/diagnosis.hpp"
#include "rankwire/model/perf_tests.hpp"
#include "util/status.hpp"

namespace rw::tool::preflight::perf {

/// As typed. An empty optional is a flag that was not given.
struct PreflightFlags {
  bool host = false;
  bool gpu = false;
  bool network = false;
  bool perf_test = false;
  bool quick = false;
  std::optional<std::string> tests;
  std::optional<std::string> comm_sizes_mb;
  std::optional<std::string> intra_comm_sizes_mb;
  std::optional<std::string> inter_comm_sizes_mb;
  std::optional<std::string> intra_group_sizes;
  std::optional<std::string> inter_group_sizes;
  std::optional<std::string> ring_p2p_sizes_mb;
  bool no_split_nodes_subgroup = false;
  bool plot = false;
  std::optional<double> comm_cleanup_delay_sec;
  std::optional<std::string> backend;
};

struct Sizes {
  std::vector<std::uint64_t> mb;  ///< Ascending.
  bool are_given = false;         ///< The user's sizes are never shrunk.
};

/// Stands for `all` among the sizes of groups.
inline constexpr std::uint64_t kAllNodes = UINT64_MAX;

/// No published mixture of experts spreads over more, and each rank of an all-to-all connects to every other.
inline constexpr std::uint64_t kMaxAllToAllNodes = 16;

struct PerfConfig {
  std::vector<const PerfTest*> tests;
  bool quick = false;
  Sizes intra_sizes;
  Sizes inter_sizes;
  Sizes ring_sizes;
  std::vector<std::uint64_t> intra_groups;  ///< Empty: chosen to suit the node.
  std::vector<std::uint64_t> inter_groups;  ///< In nodes, ascending.
  measure::Repeats repeats;
  double seconds_per_test = 0;
  double cleanup_delay_seconds = 2;
  std::optional<Backend> backend;  ///< Empty: ours, and NCCL beside it where that works.

  const Sizes& sizes_for(const PerfTest& test, std::size_t nodes) const;
  double seconds_for(const PerfTest& test) const;
};

struct PreflightConfig {
  std::vector<Section> sections;   ///< Empty in perf-only mode.
  std::optional<PerfConfig> perf;  ///< Empty in info-only mode.
  std::vector<std::string> warnings;
};

Result<PreflightConfig> resolve_preflight(const PreflightFlags& flags);

/// Whether the selected tests can run on a node with this many ranks and this much memory.
Status check_fits_node(const PerfConfig& config, int local_ranks, std::uint64_t usable_bytes, std::size_t nodes = 1);

/// The user's group sizes, or else those that suit the node. Empty for a node with one rank.
std::vector<std::uint64_t> intra_group_sizes(const PerfConfig& config, int local_ranks);

/// The numbers of nodes in `test`'s groups, ascending. Those that the job cannot form are dropped.
std::vector<std::uint64_t> inter_group_sizes(const PerfConfig& config, const PerfTest& test, std::size_t nodes);

/// Set if the cap changes the groups of a selected all-to-all.
std::optional<std::string> alltoall_cap_warning(const PerfConfig& config, std::size_t nodes);

/// "gemm, intra-allreduce, ..., all".
std::string valid_test_tokens();

}  // namespace rw::tool::preflight::perf
