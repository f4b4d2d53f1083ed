// Times a workload at a series of sizes, within a time budget, with every rank of the job in step.
//
// Each size has one checked call, whose duration sets the number of repeats; then the warm-up; then, on new data, the
// timed calls and a second check. What a size cost predicts whether the next will fit. Every decision rests on the
// slowest rank's timings, which all ranks share, so none takes a path of its own.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "rankwire/devices/accelerator.hpp"
#include "rankwire/devices/team.hpp"
#include "rankwire/measure/budget.hpp"
#include "rankwire/model/diagnosis.hpp"

namespace rw::tool::measure {

struct SweepPoint {
  std::uint64_t size = 0;
  Repeats repeats;
  std::vector<RankSample> samples = {};  ///< One for each rank of the job.
};

struct Sweep {
  std::vector<std::uint64_t> sizes;  ///< Ascending.
  bool sizes_may_shrink = false;
  std::uint64_t largest_size = 0;  ///< Where sizes may shrink, a limit whatever the time.
  std::uint64_t pilot_size = 1;    ///< Small enough for any machine. It predicts the cost of the first size.
  int cost_exponent = 1;
  Repeats repeats;
  double seconds = 0;
  std::function<Result<std::unique_ptr<devices::Workload>>(std::uint64_t size)> make_workload;
  std::function<void(const SweepPoint&)> record;
};

/// The seconds that each call took, in ascending order.
Result<std::vector<double>> time_calls(const devices::Team& job, devices::Workload& workload, int calls);

/// `ascending` must not be empty.
double median_of(const std::vector<double>& ascending);

/// Gives a sentence on what was shrunk, or nothing if the sweep ran as asked.
Result<std::string> run_sweep(const devices::Team& job, const Sweep& sweep);

}  // namespace rw::tool::measure
