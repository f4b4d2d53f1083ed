// The part of preflight that needs the other ranks. It fills in a Diagnosis, the same on every rank, and can take up
// its work again on the survivors of a failure.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "rankwire/checks/cable_review.hpp"
#include "rankwire/checks/gpu_start.hpp"
#include "rankwire/model/node_marks.hpp"
#include "rankwire/preflight/perf/test_bed.hpp"

namespace rw::tool::preflight::perf {

class PerfRunner {
 public:
  struct Listener {
    std::function<void(const std::string&)> say;
    std::function<void(const TestRun&, std::span<const Measurement>)> on_progress;
    std::function<void(const TestRun&)> on_test_end;
  };

  PerfRunner(const PreflightConfig& config, const Settings& settings, Diagnosis& diagnosis, Listener listener);

  /// Learns who is in the job and how they are linked. All ranks take rank 0's baseline.
  Status share_facts(const devices::Team& job, const RankView& own, const analysis::EarlierRun& baseline);

  /// Runs the tests that some rank of `job` has not finished.
  Status run(const devices::Team& job);

  const GpuUses& gpu_uses() const { return gpu_uses_; }

 private:
  Result<std::vector<int>> share(const devices::Team& job, const std::optional<Finding>& own);
  Result<std::vector<int>> find_unfit_ranks(const devices::Team& job, const std::vector<checks::GpuCensus>& census);
  Status note_tested_gpus(const devices::Team& job, const devices::Accelerator& gpu);
  Result<std::unique_ptr<devices::Accelerator>> start_gpus(const devices::Team& job);
  Status run_tests(const devices::Team& job, const plan::Plan& plan);
  Result<std::unique_ptr<devices::Accelerator>> open_nccl(const devices::Team& job, const plan::Plan& plan,
                                                          const devices::Accelerator& gpu);
  Status resume(const devices::Team& job);
  Status run_test(TestBed& bed, const PerfTest& test);
  TestRun& fresh_run(const PerfTest& test);
  std::vector<Node> nodes_of(const devices::Team& job, const plan::Plan& plan) const;
  Status compare_port_counters(const devices::Team& job);

  const PreflightConfig& config_;
  const Settings& settings_;
  Diagnosis& diagnosis_;
  Listener listener_;
  std::vector<RankView> ranks_;
  analysis::Baseline baseline_;
  checks::PortCounters counters_;
  GpuUses gpu_uses_;
  std::vector<const PerfTest*> queue_;
  std::size_t next_ = 0;  ///< In queue_.
  bool has_begun_ = false;
  bool has_chosen_device_ = false;
  bool lacks_nccl_ = false;
};

}  // namespace rw::tool::preflight::perf
