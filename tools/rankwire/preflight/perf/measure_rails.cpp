

#include "rankwire/model/units.hpp"
#include "rankwire/preflight/analysis/groups.hpp"
#include "rankwire/preflight/analysis/retest.hpp"
#include "rankwire/preflight/perf/test_bed.hpp"

namespace rw::tool::preflight::perf {
namespace {

using comm::connections::RailOutcome;

double gbs_of(const RailOutcome& outcome) {
  return outcome.seconds > 0 ? static_cast<double>(outcome.bytes) / outcome.seconds / 1e9 : 0;
}

/// For each hop, what its receiver saw, with what its sender can add.
Result<std::vector<RailOutcome>> time_round(const devices::Team& job, const analysis::Round& round) {
  const auto own =
      std::ranges::find_if(round, [&](const plan::Hop& hop) { return hop.from == job.rank() || hop.to == job.rank(); });
  RW_ASSIGN(const RailOutcome seen, job.time_rail(own != round.end() ? &*own : nullptr));
  RW_ASSIGN(const std::vector<RailOutcome> of_rank, job.gather(seen));
  std::vector<RailOutcome> outcomes;
  for (const plan::Hop& hop : round) {
    RailOutcome& outcome = outcomes.emplace_back(of_rank[hop.to]);
    if (!of_rank[hop.from].fault.empty()) outcome.fault = of_rank[hop.from].fault;
    outcome.busy_share = std::max(outcome.busy_share, of_rank[hop.from].busy_share);
  }
  return outcomes;
}

}  // namespace

Status measure_rails(const TestBed& bed, TestRun& run) {
  const analysis::ScanRounds scan = analysis::plan_scan(bed.plan);
  if (scan.rounds.empty()) {
    run.reason = "it needs two hosts, and the job has one";
    return {};
  }
  run.configuration =
      "a stream of checked bytes from host memory on each rail, one direction at a time; " + scan.coverage;

  std::vector<std::pair<const analysis::Round*, std::size_t>> places;
  for (const analysis::Round& round : scan.rounds) {
    RW_ASSIGN(std::vector<RailOutcome> outcomes, time_round(bed.job, round));
    // A node that has stopped fails the next call, so a rail is called dead only if it fails while all are there.
    if (std::ranges::any_of(outcomes, [](const RailOutcome& outcome) { return !outcome.fault.empty(); })) {
      const std::vector<RailOutcome> first = outcomes;
      RW_ASSIGN(outcomes, time_round(bed.job, round));
      for (std::size_t i = 0; i < round.size(); ++i) outcomes[i].wrong += first[i].wrong;
    }
    for (std::size_t i = 0; i < round.size(); ++i) {
      RailRate& rail = run.rails.emplace_back(analysis::describe_rail(bed.plan, round[i]));
      rail.bytes = outcomes[i].bytes;
      rail.gbs = gbs_of(outcomes[i]);
      rail.wrong = outcomes[i].wrong;
      rail.fault = outcomes[i].fault;
      rail.busy_share = outcomes[i].busy_share;
      rail.baseline = bed.baseline.expect(analysis::rate_of_rail(rail));
      places.emplace_back(&round, i);
    }
  }

  const auto time_again = [&](std::size_t index, bool is_alone) -> Result<double> {
    const auto [round, place] = places[index];
    RW_ASSIGN(const std::vector<RailOutcome> again,
              time_round(bed.job, is_alone ? analysis::Round{(*round)[place]} : *round));
    const RailOutcome& own = again[is_alone ? 0 : place];
    run.rails[index].wrong += own.wrong;
    return gbs_of(own);
  };
  RW_ASSIGN(const std::size_t left_over, analysis::retest_rails(run.rails, bed.baseline.min_share(), time_again));
  if (left_over > 0) {
    run.notes.push_back(
        fmt::format("{} with low figures went without a retest, for lack of time; the lowest came first",
                    count_of(left_over, "rail")));
  }
  return {};
}

}  // namespace rw::tool::preflight::perf
