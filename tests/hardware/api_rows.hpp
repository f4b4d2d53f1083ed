// The rows that one rank of a job runs on the public API.
#pragma once

#include <span>

#include "hardware/table.hpp"
#include "hardware/workbench.hpp"

namespace rw::gpu {

/// Who a rank is.
struct RankInfo {
  std::string title;
  std::string path;  ///< As in Job.
  int rank;
  int ranks;  ///< 0: the launcher says both.
  std::string device;
};

inline constexpr const char* kRowsAcrossGpus =
    "path,reductions,collectives,sends,factors,independent,graph,regroup,abort,overlap,hold,speed,exact,passed";

/// Each row has a communicator of its own, so that a failure does not reach the next. Rank 0 adds to `table`, and so
/// does any other whose failure cannot reach it.
void run_rows(const RankInfo& self, std::span<const std::string_view> names, Table& table);

/// An all-reduce of bf16, or an all-gather.
struct TimedCall {
  bool gathers;
  std::size_t bytes;  ///< Of the output.

  /// A tensor-parallel model makes 86 small calls back to back for one token.
  int run_length() const { return bytes <= 65536 ? 86 : 10; }
};

/// Seconds for one call, by the host's clock.
struct Latency {
  double alone;     ///< From the call until its stream is idle.
  double in_a_run;  ///< Per call, among run_length() that are enqueued together.
};

Result<Latency> time_ours(const Workbench& bench, TimedCall call);

/// The same call made straight to a blocking communicator of NCCL's, with nothing of the library's in the way.
/// Collective.
Result<Latency> time_nccl(const Workbench& bench, TimedCall call);

}  // namespace rw::gpu
