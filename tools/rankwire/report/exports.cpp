#include "rankwire/report/exports.hpp"

#include <cmath>
#include <ctime>

#include "rankwire/files/printable.hpp"
#include "rankwire/files/whole_file.hpp"
#include "rankwire/model/units.hpp"

namespace rw::tool::report {
namespace {

constexpr Metric kRunPassed = {"run_passed", "1 if nothing failed."};
constexpr Metric kRunTime = {"run_timestamp_seconds", "When the run ended."};
constexpr Metric kNodePassed = {"node_passed", "1 if the run clears the host."};
constexpr Metric kFindings = {"findings", "The findings of one code that name the host, or that name none."};
constexpr Metric kCheckOutcome = {"check_outcome", "1 for the outcome that a check had on the host."};
constexpr Metric kTestOutcome = {"test_outcome", "1 for the outcome that a test had."};

std::string label_value(std::string_view raw) {
  std::string text;
  for (const char c : files::printable(raw)) text += c == '\\' || c == '"' ? std::string{'\\', c} : std::string{c};
  return text;
}

class TestSuite {
 public:
  /// JUnit has no warning, and nothing between passed and skipped.
  void add(std::string_view suite, const TestSummary& test) {
    const bool has_failed = test.outcome == Outcome::kFailed;
    const bool is_skipped = test.outcome == Outcome::kSkipped || test.outcome == Outcome::kUnknown;
    const std::string detail = files::escape_xml(test.detail);
    cases_ += fmt::format(R"(<testcase classname="{}" name="{}" time="{:.3f}">)", files::escape_xml(suite),
                          files::escape_xml(test.name), test.seconds);
    cases_ += has_failed   ? fmt::format(R"(<failure message="{0}">{0}</failure>)", detail)
              : is_skipped ? fmt::format(R"(<skipped message="{}: {}"/>)", name_of(test.outcome), detail)
                           : fmt::format("<system-out>{}: {}</system-out>", name_of(test.outcome), detail);
    cases_ += "</testcase>\n";
    ++tests_;
    failures_ += has_failed ? 1 : 0;
    skips_ += is_skipped ? 1 : 0;
  }

  std::string xml(std::string_view name) const {
    return fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="{0}" tests="{1}" failures="{2}" errors="0">
<testsuite name="{0}" tests="{1}" failures="{2}" errors="0" skipped="{3}">
{4}</testsuite>
</testsuites>
)",
                       name, tests_, failures_, skips_, cases_);
  }

 private:
  std::string cases_;
  int tests_ = 0;
  int failures_ = 0;
  int skips_ = 0;
};

}  // namespace

void RunSummary::add_rate(const Metric& metric, Labels labels, double rate) {
  if (!std::isfinite(rate)) return;
  double& lowest = gauges[metric].try_emplace(std::move(labels), rate).first->second;
  lowest = std::min(lowest, rate);
}

void count_findings(const std::vector<Finding>& findings, const Labels& labels, Gauges& gauges) {
  for (const Finding& finding : findings) {
    for (const std::string& host : finding.hosts.empty() ? std::vector<std::string>(1) : finding.hosts) {
      Labels all = {{"code", finding.code}, {"level", name_of(finding.level)}, {"host", host}};
      all.insert(labels.begin(), labels.end());
      ++gauges[kFindings][all];
    }
  }
}

std::string prometheus_text(RunSummary summary) {
  auto& gauges = summary.gauges;
  gauges[kRunPassed][{}] = summary.passed ? 1 : 0;
  for (const auto& [host, passed] : summary.nodes) gauges[kNodePassed][{{"host", host}}] = passed ? 1 : 0;
  count_findings(summary.findings, {}, gauges);
  for (const Check& check : summary.checks)
    gauges[kCheckOutcome][{{"host", check.host}, {"check", check.name}, {"outcome", name_of(check.outcome)}}] = 1;
  for (const TestSummary& test : summary.tests)
    gauges[kTestOutcome][{{"test", test.name}, {"outcome", name_of(test.outcome)}}] = 1;
  return gauges_text(summary.command, std::move(gauges));
}

std::string gauges_text(std::string_view command, Gauges gauges) {
  gauges[kRunTime][{}] = static_cast<double>(std::time(nullptr));
  std::string text;
  for (const auto& [metric, samples] : gauges) {
    text += fmt::format("# HELP rankwire_{0} {1}\n# TYPE rankwire_{0} gauge\n", metric.name, metric.help);
    for (const auto& [labels, value] : samples) {
      text += fmt::format("rankwire_{}{{command=\"{}\"", metric.name, command);
      for (const auto& [name, raw] : labels) text += fmt::format(",{}=\"{}\"", name, label_value(raw));
      text += fmt::format("}} {:.12g}\n", value);
    }
  }
  return text;
}

std::string junit_xml(const RunSummary& summary) {
  TestSuite suite;
  for (const auto& [host, passed] : summary.nodes) {
    suite.add("nodes", {host, passed ? Outcome::kPassed : Outcome::kFailed,
                        passed ? "the run clears it" : "the run does not clear it; see the findings"});
  }
  for (const Finding& finding : summary.findings) {
    if (finding.level == Level::kInfo) continue;
    suite.add("findings", {finding.code + (finding.hosts.empty() ? "" : " on " + name_hosts(finding.hosts)),
                           outcome_of(finding.level), finding.message + ". " + finding.remedy});
  }
  for (const TestSummary& test : summary.tests) suite.add("tests", test);
  for (const Check& check : summary.checks)
    suite.add("checks." + check.host, {check.name, check.outcome, check.detail});
  return suite.xml("rankwire " + summary.command);
}

std::vector<std::string> Exports::files() const {
  std::vector<std::string> paths;
  if (prometheus) paths.push_back(*prometheus);
  if (junit) paths.push_back(*junit);
  return paths;
}

Status Exports::prepare(std::vector<std::string> other_outputs) const {
  for (const auto& [flag, path] : {std::pair{"--prometheus", prometheus}, {"--junit", junit}}) {
    if (!path) continue;
    if (path->empty() || path == "-") return invalid_argument("{} needs the name of a file", flag);
    RW_TRY(files::prepare_file(*path));
    RW_TRY(files::spare_input(flag, *path, other_outputs));
    other_outputs.push_back(*path);
  }
  return {};
}

void Exports::retire() const { std::ranges::for_each(files(), files::retire_file); }

Status Exports::write(const RunSummary& summary) const {
  Status metrics = prometheus ? files::write_whole_file(*prometheus, prometheus_text(summary)) : Status();
  if (junit) RW_TRY(files::write_whole_file(*junit, junit_xml(summary)));
  return metrics;
}

}  // namespace rw::tool::report
