#include "rankwire/preflight/figures/parts.hpp"

#include <fmt/ranges.h>

#include <cmath>

#include "rankwire/report/host_rows.hpp"

namespace rw::tool::preflight::figures {

std::string show_sections(const Diagnosis& diagnosis) {
  std::string names;
  for (const Section section : diagnosis.sections) names += fmt::format(",{}", name_of(section));
  return names.empty() ? "none" : names.substr(1);
}

std::string show_figure(double value) {
  const int decimals = std::isnormal(value) ? 2 - static_cast<int>(std::floor(std::log10(std::abs(value)))) : 0;
  return fmt::format("{:.{}f}", value, std::clamp(decimals, 0, 4));
}

std::string show_size(const Measurement& measurement) {
  if (measurement.p99_us) {
    return measurement.size % 1024 == 0 ? fmt::format("{}KiB", measurement.size / 1024)
                                        : fmt::format("{}B", measurement.size);
  }
  return measurement.tflops ? fmt::format("{0}x{0}x{0}", measurement.size) : fmt::format("{}MB", measurement.size);
}

std::vector<int> ranks_of(const Measurement& measurement) {
  std::vector<int> ranks;
  ranks.reserve(measurement.samples.size());
  for (const RankSample& sample : measurement.samples) ranks.push_back(sample.rank);
  return ranks;
}

void add_notes(report::Document& document, const std::vector<std::string>& notes) {
  for (const std::string& note : notes) document.emplace_back(report::Note{note});
}

void add_findings(report::Document& document, const Diagnosis& diagnosis) {
  document.emplace_back(report::Heading{1, "Findings"});
  report::Table table = {{"level", "code", "hosts", "message", "remedy"}};
  for (const Finding& finding : diagnosis.findings) {
    table.rows.push_back(
        {name_of(finding.level), finding.code, report::show_hosts(finding.hosts), finding.message, finding.remedy});
  }
  if (table.rows.empty()) {
    document.emplace_back(report::Paragraph{"None."});
  } else {
    document.emplace_back(std::move(table));
  }
}

void add_transports(report::Document& document, const Diagnosis& diagnosis) {
  if (diagnosis.links.empty()) return;
  report::Table table = {{"transport", "within", "pairs of ranks", "reason"}};
  for (const LinkUse& use : diagnosis.links) {
    table.rows.push_back(
        {use.transport, use.host.empty() ? "(between hosts)" : use.host, std::to_string(use.pairs), use.reason});
  }
  document.emplace_back(report::Heading{2, "Transports"});
  document.emplace_back(std::move(table));
}

void add_start_failure(report::Document& document, const Diagnosis& diagnosis) {
  if (!diagnosis.start_failure) return;
  const StartFailure& failure = *diagnosis.start_failure;
  document.emplace_back(report::Heading{1, "Distributed Init"});
  document.emplace_back(report::Bullets{
      {"Status: FAIL", fmt::format("Timeout: {:g} s", failure.timeout_seconds), "Master: " + failure.master,
       fmt::format("World Size: {}", diagnosis.world_size), "Error: " + failure.error}});
}

}  // namespace rw::tool::preflight::figures
