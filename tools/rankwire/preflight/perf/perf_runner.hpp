// The part of preflight that needs the other ranks. It fills in a Diagnosis, the same on every rank, and can take up
// its work again on the survivors of a failure.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "rankwire/checks/gpu_start.hpp"
#include "rankwire/model/node_marks.hpp"
#include "rankwire/checks/port_errors.hpp"
#include "rankwire/preflight/perf/test_bed.hpp"

namespace rw {

class PerfRunner {
 public:
  struct Listener {
    std::function<void(const std::string&)> say;
    std::function<void(const TestRun&, std::span<const Measurement>)> on_progress;
    std::function<void(const TestRun&)> on_test_end;
  };

  PerfRunner(const PreflightConfig& config, const Settings& settings, Diagnosis& diagnosis, Listener listener);

  /// Learns who is in the job and how they are linked. All ranks take rank 0's baseline.
  Status meet(const Team& job, const RankView& own, const std::vector<BaselineRate>& baseline);

  /// Runs the tests that some rank of `job` has not finished. NCCL can be compared only if `job` could meet again.
  Status run(const Team& job, bool can_meet_again);

  /// After a failure of `job`: the ranks that are left, if they may go on.
  Result<Team> regroup(const Team& job, const std::vector<int>& excluded);

  const GpuUses& gpu_uses() const { return gpu_uses_; }

 private:
  Result<std::vector<int>> share(const Team& job, const std::optional<Finding>& own);
  Result<std::vector<int>> find_unfit_ranks(const Team& job, const std::vector<GpuCensus>& census);
  Status note_tested_gpus(const Team& job, const Accelerator& gpu);
  Result<std::unique_ptr<Accelerator>> start_gpus(const Team& job);
  Status run_tests(const Team& job, const Plan& plan, bool can_meet_again);
  Status join_nccl(const Team& job, const Accelerator& gpu, bool can_meet_again);
  Status resume(const Team& job);
  Status run_test(TestBed& bed, const PerfTest& test);
  TestRun& fresh_run(const PerfTest& test);
  std::vector<Node> nodes_of(const Team& job, const Plan& plan) const;
  Status compare_port_counters(const Team& job);

  const PreflightConfig& config_;
  const Settings& settings_;
  Diagnosis& diagnosis_;
  Listener listener_;
  std::vector<RankView> ranks_;
  Baseline baseline_;
  PortCounters counters_;
  GpuUses gpu_uses_;
  std::vector<const PerfTest*> queue_;
  std::size_t next_ = 0;  ///< In queue_.
  bool has_begun_ = false;
  bool has_chosen_device_ = false;
  std::optional<Team> nccl_job_;
};

}  // namespace rw
