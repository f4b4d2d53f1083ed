
#include <fmt/ranges.h>

#include <map>

#include "rankwire/files/printable.hpp"
#include "rankwire/model/units.hpp"
#include "rankwire/plan/report.hpp"
#include "rankwire/preflight/figures/figures.hpp"
#include "rankwire/preflight/reports/reports.hpp"

namespace rw::tool::preflight::reports {
namespace {

constexpr std::size_t kMaxOpenFindings = 8;
constexpr std::size_t kMaxHostsInAFinding = 12;
constexpr std::size_t kMaxOpenHosts = 32;

// The policy makes a browser refuse scripts and outside resources, whatever the page holds.
constexpr const char* kHead = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1f2933; background: #fff; max-width: 1160px; margin: 24px auto;
       padding: 0 20px; overflow-wrap: anywhere }
h1 { font-size: 26px; margin: 0 }
h2 { font-size: 19px; margin: 32px 0 8px; padding-bottom: 4px; border-bottom: 1px solid #cbd2d9 }
h3, h4 { margin: 18px 0 6px }
p { margin: 6px 0 }
svg { max-width: 100%; height: auto }
svg text { pointer-events: none }
.muted, .note { color: #616e7c }
.caption { font-weight: 600; margin-top: 14px }
.OK { --ink: #1b6e3c; --wash: #e6f4ea }
.WARN { --ink: #8a5a00; --wash: #fdf1d8 }
.FAIL { --ink: #b71c1c; --wash: #fbe4e3 }
.INFO { --ink: #52606d; --wash: #f0f3f6 }
header, .finding { border-left: 5px solid var(--ink); background: var(--wash); padding: 8px 14px; margin: 8px 0 }
header { padding: 14px 18px }
.status { color: var(--ink); font-weight: 700 }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 8px 16px; margin: 16px 0 }
dd { margin: 0 }
dd summary { font-weight: 400; padding: 0 }
.host { display: inline-block; font: 12px/1.6 ui-monospace, monospace; background: var(--wash); padding: 0 6px;
        margin: 1px 0; border-radius: 3px }
.charts { display: flex; flex-wrap: wrap; gap: 16px 24px; align-items: start }
.table { overflow-x: auto; margin: 6px 0 }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums; overflow-wrap: normal }
th, td { text-align: left; vertical-align: top; padding: 2px 10px; border-bottom: 1px solid #e4e7eb }
th { background: #f0f3f6 }
summary { cursor: pointer; font-weight: 600; padding: 6px 0 }
</style>
)";

std::string remark(const std::string& text) { return "<p class=muted>" + files::escape_xml(text) + "</p>\n"; }

std::string folded(const std::string& summary, const std::string& html) {
  return fmt::format("<details><summary>{}</summary>\n{}</details>\n", files::escape_xml(summary), html);
}

/// Indexed by Level: the hosts whose worst finding has it. A host that never came is known only from a finding.
using HostsByLevel = std::array<std::vector<std::string>, 3>;

HostsByLevel hosts_by_level(const Diagnosis& diagnosis) {
  std::vector<std::string> order;
  std::map<std::string, Level> worst;
  const auto raise = [&](const std::string& host, Level level) {
    const auto [entry, is_new] = worst.try_emplace(host, level);
    if (is_new) order.push_back(host);
    entry->second = std::max(entry->second, level);
  };
  for (const Node& node : diagnosis.nodes) raise(node.host.name, Level::kInfo);
  for (const Finding& finding : diagnosis.findings) {
    for (const std::string& host : finding.hosts) raise(host, finding.level);
  }
  HostsByLevel hosts;
  for (const std::string& host : order) hosts.at(static_cast<std::size_t>(worst[host])).push_back(host);
  return hosts;
}

/// As for passing_nodes.txt: a failure that names no host may be any host's.
bool clears_no_node(const Diagnosis& diagnosis) {
  const auto fails_the_job = [](const Finding& finding) {
    return finding.level == Level::kFail && finding.hosts.empty();
  };
  return diagnosis.start_failure || std::ranges::any_of(diagnosis.findings, fails_the_job);
}

std::string headline(const Diagnosis& diagnosis, const HostsByLevel& hosts) {
  const auto& [sound, warned, failed] = hosts;
  const std::string all = count_of(sound.size() + warned.size() + failed.size(), "node");
  if (diagnosis.start_failure) return "the ranks never met, so no link was tested";
  if (clears_no_node(diagnosis)) return "the run failed or did not finish, so it clears no node";
  if (!failed.empty()) return fmt::format("{} of {} failed", failed.size(), all);
  if (!warned.empty()) return fmt::format("no node failed, and {} of {} drew a warning", warned.size(), all);
  return fmt::format("{} passed{}", all,
                     worst_level(diagnosis.findings) == Level::kWarn ? ", with a warning for the job" : "");
}

std::string verdict(const Diagnosis& diagnosis, const std::string& name) {
  const HostsByLevel hosts = hosts_by_level(diagnosis);
  const char* const status = status_name(worst_level(diagnosis.findings));
  std::string html = fmt::format("<header class={0}><h1><span class=status>{0}</span>: {1}</h1>\n{2}</header>\n<dl>\n",
                                 status, headline(diagnosis, hosts),
                                 remark(fmt::format("Rankwire preflight · {} · {} · {}", name,
                                                    count_of(diagnosis.world_size, "rank"), diagnosis.generated)));
  const bool clears = !clears_no_node(diagnosis);
  const std::array advice = {clears ? "No fault found" : "Not cleared",
                             clears ? "Use with care" : "Not cleared, and warned of", "Do not use"};
  for (const Level level : {Level::kFail, Level::kWarn, Level::kInfo}) {
    const auto index = static_cast<std::size_t>(level);
    if (hosts.at(index).empty()) continue;
    html += fmt::format("<dt class=\"status {0}\">{1} ({2})<dd class={0}>",
                        level == Level::kInfo && !clears ? "INFO" : status_name(level), advice.at(index),
                        hosts.at(index).size());
    std::string names;
    for (const std::string& host : hosts.at(index))
      names += "<span class=host>" + files::escape_xml(host) + "</span>\n";
    html += hosts.at(index).size() > kMaxOpenHosts ? folded("Their names", names) : names;
  }
  return html + "</dl>\n";
}

std::string finding_card(const Finding& finding) {
  const std::span<const std::string> named(finding.hosts.data(), std::min(finding.hosts.size(), kMaxHostsInAFinding));
  std::string hosts = named.empty() ? "" : fmt::format(" on {}", fmt::join(named, ", "));
  if (named.size() < finding.hosts.size()) hosts += fmt::format(" and {} more", finding.hosts.size() - named.size());
  return fmt::format("<div class=\"finding {0}\"><p><span class=status>{0}</span> <b>{1}</b>{2}<p>{3}{4}</div>\n",
                     finding.level == Level::kInfo ? "INFO" : status_name(finding.level),
                     files::escape_xml(finding.code), files::escape_xml(hosts), files::escape_xml(finding.message),
                     finding.remedy.empty() ? "" : "<p><b>Remedy:</b> " + files::escape_xml(finding.remedy));
}

std::string findings(const Diagnosis& diagnosis) {
  std::vector<Finding> sorted = diagnosis.findings;
  std::ranges::stable_sort(sorted, std::greater(), &Finding::level);
  std::string open;
  std::string rest;
  for (std::size_t i = 0; i < sorted.size(); ++i) (i < kMaxOpenFindings ? open : rest) += finding_card(sorted[i]);
  return rest.empty() ? open : open + folded(count_of(sorted.size() - kMaxOpenFindings, "more finding"), rest);
}

/// The tests that did not run, of which the verdict says nothing.
std::string gaps(const Diagnosis& diagnosis) {
  std::map<std::string, std::vector<std::string_view>> skipped;
  for (const TestRun& run : diagnosis.tests) {
    if (run.outcome == Outcome::kSkipped) skipped[run.reason].push_back(run.test->token);
  }
  std::string html = diagnosis.tests.empty() ? remark("This run only inspected the nodes. It measured nothing.") : "";
  for (const auto& [reason, tokens] : skipped)
    html += remark(fmt::format("Skipped {}: {}.", fmt::join(tokens, ", "), reason));
  for (const std::string& note : diagnosis.notes) html += remark("Note: " + note);
  return html;
}

std::string network(const Diagnosis& diagnosis) {
  const figures::MeasuredLinks links = figures::measured_links(diagnosis);
  std::string html;
  if (!links.rails.empty()) {
    html += "<h2>Node to node</h2>\n" +
            remark(fmt::format("Each cell is the worst link between two nodes in {}, in GB/s.", links.source)) +
            report::render_svg(figures::draw_heat_map(diagnosis, links.rails));
  } else if (diagnosis.nodes.size() > 1) {
    html += "<h2>Node to node</h2>\n" + remark("Not measured: that takes the test link-scan or inter-p2p.");
  }
  if (const auto cables = diagnosis.plan ? figures::draw_cables(*diagnosis.plan, links.rails) : std::nullopt) {
    html +=
        "<h2>Cable map</h2>\n" +
        remark(
            "Worked out from the ports' addresses; speeds are nominal. Point at a port or a cable for its details.") +
        report::render_svg(*cables);
  }
  return html;
}

std::string curves(const Diagnosis& diagnosis) {
  std::string charts;
  for (const TestRun& run : diagnosis.tests) {
    if (!run.measurements.empty()) charts += report::render_svg(figures::draw_against_size(run));
  }
  if (charts.empty()) return {};
  return "<h2>Bandwidth against size</h2>\n" +
         remark("A line is the median of the groups of ranks, and a whisker spans the slowest to the fastest.") +
         "<div class=charts>\n" + charts + "</div>\n";
}

std::string details(const Diagnosis& diagnosis) {
  std::string html = "<h2>Details</h2>\n";
  if (!diagnosis.sections.empty() || diagnosis.start_failure)
    html += folded("Hosts and checks", report::render_html(info_report(diagnosis)));
  if (!diagnosis.tests.empty()) html += folded("Measurements", report::render_html(perf_report(diagnosis)));
  if (diagnosis.plan && diagnosis.plan->hosts() > 1)
    html += folded("Ports and routes", report::render_html(plan_command::plan_report(*diagnosis.plan, {})));
  return html;
}

}  // namespace

std::string html_report(const Diagnosis& diagnosis, const std::string& name) {
  return fmt::format("{}<title>{}: {}</title>\n{}{}{}{}{}{}</html>\n", kHead,
                     status_name(worst_level(diagnosis.findings)), files::escape_xml(name), verdict(diagnosis, name),
                     findings(diagnosis), gaps(diagnosis), network(diagnosis), curves(diagnosis), details(diagnosis));
}

}  // namespace rw::tool::preflight::reports
