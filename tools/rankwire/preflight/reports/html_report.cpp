#include "rankwire/files/printable.hpp"
#include "rankwire/plan/report.hpp"
#include "rankwire/preflight/figures/figures.hpp"
#include "rankwire/preflight/reports/reports.hpp"

namespace rw::tool::preflight::reports {
namespace {

// The policy makes a browser refuse scripts and outside resources, whatever the page holds.
constexpr const char* kHead = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1f2933; background: #fff; max-width: 1160px; margin: 24px auto;
       padding: 0 20px; overflow-wrap: anywhere }
h1 { font-size: 26px; margin: 6px 0 }
h2 { font-size: 19px; margin: 32px 0 8px; padding-bottom: 4px; border-bottom: 1px solid #cbd2d9 }
h3, h4 { margin: 18px 0 6px }
p { margin: 6px 0 }
svg { max-width: 100%; height: auto }
svg text { pointer-events: none }
.muted, .note { color: #616e7c }
.caption { font-weight: 600; margin-top: 14px }
.callout { border-left: 5px solid var(--ink); background: var(--wash); padding: 8px 14px; margin: 8px 0 }
.callout h1, .callout b { color: var(--ink) }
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
  return fmt::format("{}<title>{}: {}</title>\n{}\n{}{}</html>\n", kHead, status_name(worst_level(diagnosis.findings)),
                     files::escape_xml(name), report::render_html(overview_report(diagnosis, name), 2),
                     curves(diagnosis), details(diagnosis));
}

}  // namespace rw::tool::preflight::reports
