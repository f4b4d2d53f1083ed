
#include <fmt/ranges.h>

#include <algorithm>

#include "rankwire/model/node_choice.hpp"
#include "rankwire/model/units.hpp"
#include "rankwire/preflight/figures/cases.hpp"
#include "rankwire/preflight/reports/reports.hpp"
#include "rankwire/report/host_rows.hpp"

namespace rw::tool::preflight::reports {
namespace {

std::string show_rate(const Measurement& measurement) {
  return measurement.tflops   ? fmt::format("{:.3f} TFLOPS", *measurement.tflops)
         : measurement.p99_us ? fmt::format("p99 {:.1f} us", *measurement.p99_us)
                              : show_gbs(measurement.busbw_gbs);
}

/// The worst outcome among a section's checks, and how many had each.
Table::Row section_row(const Diagnosis& diagnosis, Section section) {
  std::optional<Outcome> worst;
  std::vector<std::string> counts;
  for (const Outcome outcome :
       {Outcome::kFailed, Outcome::kWarned, Outcome::kUnknown, Outcome::kPassed, Outcome::kSkipped}) {
    const auto matches = [&](const Check& check) { return check.section == section && check.outcome == outcome; };
    const auto count = std::ranges::count_if(diagnosis.checks, matches);
    if (count == 0) continue;
    if (!worst) worst = outcome;
    counts.push_back(fmt::format("{} {}", count, name_of(outcome)));
  }
  std::string detail = fmt::format("checks: {}", fmt::join(counts, ", "));
  if (worst == Outcome::kSkipped) detail = std::ranges::find(diagnosis.checks, section, &Check::section)->detail;
  return {name_of(section), name_of(worst.value_or(Outcome::kUnknown)), detail};
}

Table::Row test_row(const TestRun& run) {
  std::string detail = run.reason;
  if (run.outcome == Outcome::kPassed && !run.rails.empty()) {
    const auto [slowest, fastest] = std::ranges::minmax_element(run.rails, {}, &RailRate::best_gbs);
    detail = fmt::format("{} one-way rates from {} to {}", run.rails.size(), show_gbs(slowest->best_gbs()),
                         show_gbs(fastest->best_gbs()));
  } else if (run.outcome == Outcome::kPassed && run.measurements.front().p99_us) {
    const Measurement& smallest = run.measurements.front();
    detail = fmt::format("median {:.1f} us and {} at {} bytes", smallest.time_us, show_rate(smallest), smallest.bytes);
  } else if (run.outcome == Outcome::kPassed) {
    const Measurement& best = *std::ranges::max_element(run.measurements, {}, &Measurement::rate);
    detail = fmt::format("best {} {} at {}", show_rate(best), best.tflops ? "on one rank" : "bus bandwidth",
                         figures::show_size(best));
    if (best.by_nccl) detail += ", through NCCL";
  }
  return {std::string(run.test->token), name_of(run.outcome), detail};
}

}  // namespace

Document verdict_report(const Diagnosis& diagnosis) {
  Table table = {{"what", "outcome", "detail"}};
  for (const Section section : diagnosis.sections) table.rows.push_back(section_row(diagnosis, section));
  for (const TestRun& run : diagnosis.tests) table.rows.push_back(test_row(run));
  Document document = {std::move(table)};
  if (std::ranges::any_of(diagnosis.tests, &TestRun::was_shrunk)) {
    document.emplace_back(Note{"default sizes or iterations were shrunk to a time budget; the report says which."});
  }
  return document;
}

std::vector<std::string> status_lines(const Diagnosis& diagnosis) {
  std::vector<std::string> lines;
  for (const Finding& finding : diagnosis.findings) {
    if (finding.level == Level::kInfo) continue;
    lines.push_back(fmt::format("{}: {} ({}{}{})", status_name(finding.level), finding.message, finding.code,
                                finding.hosts.empty() ? "" : " on ", name_hosts(finding.hosts)));
    lines.push_back("      " + finding.remedy);
  }
  if (const std::set<std::string> out = hosts_to_leave_out(diagnosis); !out.empty() && diagnosis.nodes.size() > 1)
    lines.push_back("Leave out: " + report::show_hosts({out.begin(), out.end()}));
  if (diagnosis.sections.empty()) return lines;
  for (const Node& node : diagnosis.nodes) lines.push_back(host_status_line(diagnosis, node.host.name));
  return lines;
}

std::string host_status_line(const Diagnosis& diagnosis, const std::string& host) {
  const auto own = filtered(diagnosis.findings,
                            [&](const Finding& finding) { return finding.hosts.empty() || has(finding.hosts, host); });
  return fmt::format("checks={} host={} status={}", show_sections(diagnosis), host, status_name(worst_level(own)));
}

std::string progress_line(const TestRun& run, std::span<const Measurement> groups) {
  const Measurement& slowest = *std::ranges::max_element(groups, {}, &Measurement::time_us);
  std::uint64_t wrong = 0;
  for (const Measurement& group : groups) wrong += group.wrong;
  const std::string who = slowest.tflops ? "" : " in " + count_of(slowest.samples.size(), "rank");
  return fmt::format("  {:<30}{:>18}{:>13.1f} us{:>16}{}{}", std::string(run.test->token) + who,
                     figures::show_size(slowest), slowest.time_us, show_rate(slowest),
                     slowest.by_nccl ? "  through NCCL" : "", wrong > 0 ? fmt::format("  {} WRONG", wrong) : "");
}

}  // namespace rw::tool::preflight::reports
