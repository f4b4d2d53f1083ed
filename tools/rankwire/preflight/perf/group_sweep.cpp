// Runs a sweep in several groups at once, and then measures the suspects among them alone.

#include <map>

#include "plan/plan.hpp"
#include "rankwire/model/units.hpp"
#include "rankwire/preflight/analysis/retest.hpp"
#include "rankwire/preflight/analysis/verdict.hpp"
#include "rankwire/preflight/perf/test_bed.hpp"
#include "util/deadline.hpp"

namespace rw::tool::preflight::perf {
namespace {

constexpr double kTrialUs = 40e3;
constexpr int kMaxCallsInTrial = 200;

/// After this many have proved slow, a few more names would not change what the user does next.
constexpr int kMaxSlowRetests = 8;

class Idleness final : public devices::Workload {
 public:
  void prepare(std::uint32_t) override {}
  Status call() override { return {}; }
  std::uint64_t count_wrong() const override { return 0; }
};

class GroupSweeper {
 public:
  GroupSweeper(const TestBed& bed, TestRun& run, const GroupSweep& plan)
      : bed_(bed), run_(run), plan_(plan), own_group_(group_of(plan.groups, bed.job.number())) {}

  Status run() {
    measure::Sweep sweep = plan_.sweep;
    sweep.record = [this](const measure::SweepPoint& point) { record(point); };
    if (own_group_ == nullptr) {
      sweep.make_workload = [](std::uint64_t) -> Result<std::unique_ptr<devices::Workload>> {
        return {std::make_unique<Idleness>()};
      };
    }
    RW_ASSIGN(const std::string changes, measure::run_sweep(bed_.job, sweep));
    const std::string note = plan_.label + ": " + changes;
    if (!changes.empty() && !has(run_.notes, note)) run_.notes.push_back(note);
    run_.was_shrunk |= !changes.empty();
    return retest_suspects();
  }

 private:
  std::span<Measurement> measurements() const { return std::span(run_.measurements).subspan(first_); }
  const analysis::Group& group_at(std::size_t index) const { return plan_.groups[index % plan_.groups.size()]; }

  void record(const measure::SweepPoint& point) {
    for (const analysis::Group& group : plan_.groups) {
      Measurement measurement = {plan_.label, point.size, 0, point.repeats.warmup, point.repeats.iterations};
      for (const int number : group) {
        const RankSample& sample = measurement.samples.emplace_back(point.samples[bed_.job.rank_of(number)]);
        measurement.time_us = std::max(measurement.time_us, sample.median_us);
        measurement.wrong += sample.wrong;
        if (!has(measurement.hosts, bed_.host_of(number))) measurement.hosts.push_back(bed_.host_of(number));
      }
      plan_.add_rates(measurement);
      measurement.baseline = bed_.baseline.expect(
          analysis::rate_of_group(run_.test->token, plan_.label, bed_.gpu != nullptr, measurement.bytes,
                                  measurement.hosts, group.size(), measurement.rate()));
      run_.measurements.push_back(std::move(measurement));
    }
    bed_.on_progress(run_, measurements().last(plan_.groups.size()));
  }

  /// Times a measurement's group again, while the others wait or do the same. Its buffers last as long as the trial
  /// does.
  analysis::Trial trial_of(std::size_t index, bool is_alone = true) const {
    return [this, index, is_alone, workload = std::shared_ptr<devices::Workload>(),
            seed = std::uint32_t{1000}]() mutable -> Result<double> {
      Measurement& original = measurements()[index];
      std::array<double, 2> seen = {};
      const bool is_timed = &group_at(index) == own_group_;
      if (is_timed || (!is_alone && own_group_ != nullptr)) {
        if (!workload) {
          RW_ASSIGN(workload, plan_.sweep.make_workload(original.size));
        }
        workload->prepare(++seed);
      }
      RW_TRY(bed_.job.barrier());
      if (workload) {
        const int calls = static_cast<int>(std::clamp<double>(kTrialUs / original.time_us, 1, kMaxCallsInTrial));
        RW_ASSIGN(const std::vector<double> seconds, measure::time_calls(bed_.job, *workload, calls));
        if (is_timed) seen = {measure::median_of(seconds) * 1e6, static_cast<double>(workload->count_wrong())};
      }
      RW_TRY(bed_.job.take_maximum(seen));
      original.wrong += static_cast<std::uint64_t>(seen[1]);
      return original.rate() * original.time_us / seen[0];
    };
  }

  Status retest_suspects() {
    const std::vector<std::string> classes = mapped(plan_.groups, plan_.class_of);
    std::map<std::size_t, double> best_of_reference;
    const double min_share = bed_.baseline.min_share();
    int slow = 0;
    int left_over = 0;
    const std::vector<analysis::GroupSuspect> suspects = analysis::find_suspects(measurements(), classes, min_share);
    // A loss in what the groups share shows only while all of them run, as they did for the baseline.
    const bool most_are_low = 2 * std::ranges::count_if(suspects, [](const auto& each) { return !each.reference; }) >
                              std::ssize(plan_.groups);
    for (const analysis::GroupSuspect& found : suspects) {
      Measurement& suspect = measurements()[found.index];
      if (suspect.hosts.size() > 1 && analysis::explains(bed_.causes, suspect.hosts, bed_.plan.has_relays())) continue;
      if (slow >= kMaxSlowRetests) {
        ++left_over;
        if (!found.reference) suspect.retest = Retest{suspect.rate(), *suspect.baseline, true, 0, true};
        continue;
      }
      const analysis::Trial trial = trial_of(found.index);
      if (found.reference) {
        analysis::Reference reference = {trial_of(*found.reference), best_of_reference[*found.reference]};
        RW_ASSIGN(suspect.retest, analysis::retest_against(trial, reference));
        best_of_reference[*found.reference] = reference.best;
      }
      const double best = suspect.retest ? suspect.retest->best : suspect.rate();
      if (!suspect.is_slow() && best < min_share * suspect.baseline.value_or(0)) {
        RW_ASSIGN(suspect.retest, analysis::retest_against(most_are_low ? trial_of(found.index, false) : trial,
                                                           *suspect.baseline, min_share));
      }
      slow += suspect.is_slow() ? 1 : 0;
    }
    if (left_over > 0) {
      run_.notes.push_back(fmt::format("{}: after {} proved slow, {} with low figures went without a retest",
                                       plan_.label, count_of(slow, "group"), left_over));
    }
    return {};
  }

  const TestBed& bed_;
  TestRun& run_;
  const GroupSweep& plan_;
  const analysis::Group* own_group_;
  const std::size_t first_ = run_.measurements.size();
};

}  // namespace

Status sweep_groups(const TestBed& bed, TestRun& run, const GroupSweep& plan) {
  return GroupSweeper(bed, run, plan).run();
}

const analysis::Group* group_of(const analysis::Pass& groups, int number) {
  const auto found =
      std::ranges::find_if(groups, [&](const analysis::Group& group) { return std::ranges::count(group, number); });
  return found != groups.end() ? &*found : nullptr;
}

std::uint64_t bytes_to_spare(const std::vector<Node>& nodes) {
  std::uint64_t bytes = topology::system::kUnlimited;
  for (const Node& node : nodes)
    bytes = std::min<std::uint64_t>(bytes, node.host.usable_bytes() / 4 / node.ranks.size());
  return bytes;
}

}  // namespace rw::tool::preflight::perf
