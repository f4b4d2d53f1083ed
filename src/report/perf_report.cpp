#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "report/parts.hpp"
#include "report/reports.hpp"

namespace rw {
namespace {

using Measurements = std::span<const Measurement>;

Paragraph caption(const std::string& text) { return {"=======" + text + "======="}; }

void add_legend(Document& document, const Diagnosis& diagnosis) {
  Table table = {{"Node", "Hostname", "Ranks"}};
  for (const Node& node : diagnosis.nodes) {
    table.rows.push_back({std::to_string(table.rows.size()), node.host.name, show_ranges(node.ranks)});
  }
  document.emplace_back(Heading{1, "Nodes"});
  document.emplace_back(std::move(table));
}

void add_roofline(Document& document, const Node& node) {
  Table table = {{"Port of node 0", "Nominal GB/s"}};
  for (const RdmaPort& port : node.host.network.rdma_ports) {
    if (!port.active() || !port.rate_gbps) continue;
    table.rows.push_back({fmt::format("{}:{}", port.device, port.port), fmt::format("{:.2f}", *port.rate_gbps / 8)});
  }
  document.emplace_back(caption("IB Bandwidth roofline (GB/s)"));
  if (table.rows.empty()) {
    document.emplace_back(Paragraph{"None: node 0 has no active RDMA port."});
  } else {
    document.emplace_back(std::move(table));
  }
}

/// A row for each group and a column for each size. `measurements` hold every group for one size, then for the next.
Table by_size(const Diagnosis& diagnosis, Measurements measurements, std::string (*cell)(const Measurement&)) {
  Table table = {{"Hostname", "Node", "Rank"}};
  const std::vector<int> first_group = ranks_of(measurements.front());
  std::size_t row = 0;
  for (const Measurement& measurement : measurements) {
    const std::vector<int> ranks = ranks_of(measurement);
    if (ranks == first_group) {
      table.columns.push_back(show_size(measurement));
      row = 0;
    }
    if (row == table.rows.size()) {
      const int node = node_of(diagnosis.nodes, ranks.front());
      table.rows.push_back({diagnosis.nodes.at(node).host.name, std::to_string(node), show_ranges(ranks)});
    }
    table.rows[row++].push_back(cell(measurement));
  }
  return table;
}

std::string time_cell(const Measurement& measurement) { return fmt::format("{:.2f}", measurement.time_us); }

std::string rate_cell(const Measurement& measurement) {
  return measurement.wrong > 0 ? fmt::format("{} wrong", measurement.wrong)
                               : fmt::format("{:.{}f}", rate_of(measurement), measurement.tflops ? 3 : 2);
}

std::string repeats_cell(const Measurement& measurement) {
  return fmt::format("{} + {}", measurement.warmup, measurement.iterations);
}

void add_configuration(Document& document, const Diagnosis& diagnosis, Measurements measurements) {
  const std::string& label = measurements.front().label;
  document.emplace_back(caption(label + " median time (us)"));
  document.emplace_back(by_size(diagnosis, measurements, time_cell));
  document.emplace_back(caption(label + (measurements.front().tflops ? " TFLOPS" : " bus bandwidth (GB/s)")));
  document.emplace_back(by_size(diagnosis, measurements, rate_cell));
  document.emplace_back(caption(label + " warm-up + timed calls"));
  document.emplace_back(by_size(diagnosis, measurements, repeats_cell));
}

void add_wall_clock(Document& document, const TestRun& run) {
  std::map<int, double> seconds;
  for (const Measurement& measurement : run.measurements) {
    for (const RankSample& sample : measurement.samples) seconds[sample.rank] += sample.wall_seconds;
  }
  Table table = {{"Rank", "Seconds"}};
  for (const auto& [rank, total] : seconds) table.rows.push_back({std::to_string(rank), fmt::format("{:.2f}", total)});
  document.emplace_back(caption(std::string(run.test->token) + " wall clock"));
  document.emplace_back(std::move(table));
}

void add_test(Document& document, const Diagnosis& diagnosis, const TestRun& run) {
  document.emplace_back(Paragraph{fmt::format("Test {} {}: {}.", run.test->token, name_of(run.outcome),
                                              run.reason.empty() ? "the checked data was right" : run.reason)});
  if (run.measurements.empty()) return;
  document.emplace_back(Paragraph{"Configuration: " + run.configuration + "."});
  add_notes(document, run.notes);
  for (auto first = run.measurements.begin(); first != run.measurements.end();) {
    const auto last =
        std::find_if(first, run.measurements.end(), [&](const Measurement& m) { return m.label != first->label; });
    add_configuration(document, diagnosis, {first, last});
    first = last;
  }
  add_wall_clock(document, run);
}

void add_tests(Document& document, const Diagnosis& diagnosis) {
  // Indexed by Scope. Scripts written for Primus look for these headings.
  constexpr std::array kChapters = {"Square Gemm Perf", "IntraNode Comm Perf", "InterNode Comm", "Whole Job",
                                    "Link Scan"};
  std::optional<Scope> chapter;
  for (const TestRun& run : diagnosis.tests) {
    const Scope scope = run.test->scope;
    if (chapter != scope) document.emplace_back(Heading{1, kChapters.at(static_cast<std::size_t>(scope))});
    chapter = scope;
    if (scope == Scope::kIntraNode || scope == Scope::kInterNode) {
      const char* where = scope == Scope::kIntraNode ? "IntraNode" : "InterNode";
      document.emplace_back(Heading{2, fmt::format("{} - {}", where, run.test->title)});
    }
    add_test(document, diagnosis, run);
  }
}

}  // namespace

Document perf_report(const Diagnosis& diagnosis) {
  Document document;
  add_notes(document, diagnosis.notes);
  add_legend(document, diagnosis);
  add_roofline(document, diagnosis.nodes.front());
  add_transports(document, diagnosis);
  add_tests(document, diagnosis);
  add_findings(document, diagnosis);
  document.emplace_back(Paragraph{
      fmt::format("Overall Status: {}. Generated {}. An MB is 2^20 bytes and a GB/s is 10^9 bytes a second. Rates are "
                  "measured, and not judged against any limit.",
                  status_name(worst_level(diagnosis.findings)), diagnosis.generated)});
  add_start_failure(document, diagnosis);
  return document;
}

}  // namespace rw
