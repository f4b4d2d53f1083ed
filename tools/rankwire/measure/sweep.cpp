#include "rankwire/measure/sweep.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "rankwire/measure/budget.hpp"
#include "rankwire/model/units.hpp"
#include "util/deadline.hpp"

namespace rw::tool::measure {
namespace {

double seconds_since(Clock::time_point start) { return to_seconds(Clock::now() - start); }

class Sweeper {
 public:
  Sweeper(const devices::Team& job, const Sweep& sweep) : job_(job), sweep_(sweep) {}

  Result<std::string> run() {
    const std::vector<std::uint64_t> wanted =
        sweep_.sizes_may_shrink ? cap_sizes(sweep_.sizes, sweep_.largest_size) : sweep_.sizes;
    if (sweep_.sizes_may_shrink) {
      RW_ASSIGN(const SweepPoint pilot, measure(sweep_.pilot_size, 0));
      // It is too small to be worth reporting, unless it found wrong data.
      if (std::ranges::any_of(pilot.samples, &RankSample::wrong)) record(pilot);
    }
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      std::optional<std::uint64_t> size = wanted[i];
      if (sweep_.sizes_may_shrink) size = fit_size(wanted[i], last_, sweep_.cost_exponent, seconds_left_);
      if (!size && ran_.empty()) size = sweep_.pilot_size;  // However slow the machine, it gets one figure.
      if (!size) break;
      RW_ASSIGN(const SweepPoint point, measure(*size, seconds_left_ / static_cast<double>(wanted.size() - i)));
      record(point);
    }
    return changes();
  }

 private:
  Result<std::vector<double>> time_calls(devices::Workload& workload, int calls) const {
    RW_TRY(job_.barrier());
    return measure::time_calls(job_, workload, calls);
  }

  Result<SweepPoint> measure(std::uint64_t size, double seconds) {
    const Clock::time_point start = Clock::now();
    RW_ASSIGN(std::unique_ptr<devices::Workload> workload, sweep_.make_workload(size));
    workload->prepare(++seed_);
    RW_ASSIGN(const std::vector<double> first, time_calls(*workload, 1));
    std::uint64_t wrong = workload->count_wrong();

    std::array so_far = {seconds_since(start), first.front()};
    RW_TRY(job_.take_maximum(so_far));
    SweepPoint point = {size, fit_repeats(sweep_.repeats, so_far[1], seconds - so_far[0])};
    RW_ASSIGN(const std::vector<double> warmup, time_calls(*workload, point.repeats.warmup));
    workload->prepare(++seed_);
    RW_ASSIGN(const std::vector<double> timed, time_calls(*workload, point.repeats.iterations));
    wrong += workload->count_wrong();
    workload.reset();

    const double median = median_of(timed);
    const double p99 = timed[(99 * timed.size() + 99) / 100 - 1];
    const double wall = seconds_since(start);
    const double in_calls =
        first.front() + std::reduce(warmup.begin(), warmup.end()) + std::reduce(timed.begin(), timed.end());
    const RankSample own = {job_.number(), median * 1e6, timed.front() * 1e6, timed.back() * 1e6, wall,
                            wrong,         p99 * 1e6};
    RW_ASSIGN(point.samples, job_.gather(own));

    std::array cost = {wall - in_calls, median, seconds_since(start_)};
    RW_TRY(job_.take_maximum(cost));
    last_ = {size, cost[0], cost[1]};
    seconds_left_ = sweep_.seconds - cost[2];
    return point;
  }

  void record(const SweepPoint& point) {
    ran_.push_back(point.size);
    fewest_iterations_ = std::min(fewest_iterations_, point.repeats.iterations);
    sweep_.record(point);
  }

  std::string changes() const {
    std::vector<std::string> parts;
    if (ran_ != sweep_.sizes) {
      parts.push_back(fmt::format("sizes {} became {}", fmt::join(sweep_.sizes, ","), fmt::join(ran_, ",")));
    }
    if (fewest_iterations_ < sweep_.repeats.iterations) {
      parts.push_back(fmt::format("{} iterations became as few as {}", sweep_.repeats.iterations, fewest_iterations_));
    }
    if (parts.empty()) return {};
    return fmt::format("defaults were shrunk to suit host memory and a time budget of {:.3g} s: {}", sweep_.seconds,
                       fmt::join(parts, "; "));
  }

  const devices::Team& job_;
  const Sweep& sweep_;
  Clock::time_point start_ = Clock::now();
  double seconds_left_ = sweep_.seconds;
  Cost last_;
  std::uint32_t seed_ = 0;
  std::vector<std::uint64_t> ran_;
  int fewest_iterations_ = sweep_.repeats.iterations;
};

}  // namespace

Result<std::vector<double>> time_calls(const devices::Team& job, devices::Workload& workload, int calls) {
  std::vector<double> seconds;
  for (int call = 0; call < calls; ++call) {
    const Clock::time_point start = Clock::now();
    RW_TRY(workload.call());
    seconds.push_back(seconds_since(start));
    RW_TRY(job.check(rw_comm_check(job.handle())));  // A workload that uses no link would not notice a death.
  }
  std::ranges::sort(seconds);
  return seconds;
}

double median_of(const std::vector<double>& ascending) {
  return std::midpoint(ascending[(ascending.size() - 1) / 2], ascending[ascending.size() / 2]);
}

Result<std::string> run_sweep(const devices::Team& job, const Sweep& sweep) { return Sweeper(job, sweep).run(); }

std::vector<std::uint64_t> cap_sizes(const std::vector<std::uint64_t>& sizes, std::uint64_t largest) {
  std::set<std::uint64_t> capped;
  for (std::uint64_t size : sizes) {
    while (size > largest && size > 1) size /= 2;
    capped.insert(size);
  }
  return {capped.begin(), capped.end()};
}

std::optional<std::uint64_t> fit_size(std::uint64_t wanted, const Cost& last, int exponent, double seconds) {
  const double last_seconds = last.overhead_seconds + (1 + kMinIterations) * last.call_seconds;
  for (std::uint64_t size = wanted; size > last.size; size /= 2) {
    const double growth = std::pow(static_cast<double>(size) / static_cast<double>(last.size), exponent);
    if (last_seconds * growth <= seconds) return size;
  }
  return std::nullopt;
}

Repeats fit_repeats(Repeats wanted, double call_seconds, double seconds) {
  const double needed = (wanted.warmup + wanted.iterations) * call_seconds;
  if (needed <= seconds) return wanted;
  const double share = seconds > 0 ? seconds / needed : 0;
  return {static_cast<int>(wanted.warmup * share),
          std::max(static_cast<int>(wanted.iterations * share), kMinIterations)};
}

Status check_buffers_fit(std::uint64_t message_bytes, int local_ranks, std::uint64_t usable_bytes) {
  if (2 * message_bytes <= usable_bytes / local_ranks) return {};
  return invalid_argument(
      "a size of {} does not fit: each rank needs two such buffers, and {} of memory is left for {}",
      show_bytes(message_bytes), show_bytes(usable_bytes), count_of(local_ranks, "rank"));
}

}  // namespace rw::tool::measure
