#include "rankwire/smoke/report.hpp"

#include <cmath>
#include <functional>
#include <map>

#include "rankwire/files/printable.hpp"
#include "rankwire/model/rules.hpp"
#include "rankwire/model/units.hpp"
#include "rankwire/report/document.hpp"
#include "rankwire/report/host_rows.hpp"

namespace rw::tool::smoke {
namespace {

using Row = report::Table::Row;
using AddRow = std::function<void(Row)>;

constexpr const char* kUnknown = "unknown";

std::string show(const auto& number) { return number ? fmt::format("{:.4g}", 1.0 * *number) : kUnknown; }
std::string show_amount(std::optional<std::uint64_t> bytes) { return bytes ? show_bytes(*bytes) : kUnknown; }

std::string cut(const std::string& text, std::size_t length) {
  return files::first_characters(text, length) == text ? text
                                                       : std::string(files::first_characters(text, length - 3)) + "...";
}

/// "min / median / max"
std::string show_spread(const NodeResult& node, std::optional<double> GpuResult::*rate) {
  std::vector<double> rates;
  for (const GpuResult& gpu : node.gpus) {
    if (gpu.*rate) rates.push_back(*(gpu.*rate));
  }
  if (rates.empty()) return "not measured";
  return fmt::format("{:.4g} / {:.4g} / {:.4g}", std::ranges::min(rates), upper_median(rates), std::ranges::max(rates));
}

class SmokeReport {
 public:
  SmokeReport(const ClusterResult& cluster, const SmokeConfig& node, const ClusterConfig& config)
      : cluster_(cluster), node_(node), config_(config) {}

  std::string build() && {
    add_summary();
    add_drift("Stack drift across cluster", false);
    add_drift("NIC firmware drift across cluster", true);
    add_findings("NIC / RDMA roll-call issues", Topic::kNic);
    add_ports();
    add_findings("Host limits issues", Topic::kHostLimits);
    add_findings("GPU visibility issues", Topic::kGpuVisibility);
    add_low_level();
    add_findings("XGMI link issues", Topic::kXgmi);
    add_clocks();
    add_tooling();
    add_findings("Busy GPUs / leaked processes", Topic::kGpuProcesses);
    add_use();
    add_rates();
    add_failures();
    add_remarks();
    return std::move(text_);
  }

 private:
  /// A title is Markdown of our own, and is not escaped.
  void add(const char* title, const report::Document& body) {
    text_ += fmt::format("\n## {}\n\n{}", title, report::render_markdown(body));
  }

  void add(const char* title, const report::Table& table, const char* if_empty = "None.") {
    add(title, table.rows.empty() ? report::Document{report::Paragraph{if_empty}} : report::Document{table});
  }

  /// The rows that `describe` adds for each node that reported. Nodes with the same row share it.
  report::Table tabulate(Row columns, const std::function<void(const NodeResult&, const AddRow&)>& describe) const {
    report::HostRows rows;
    for (const NodeResult& node : cluster_.nodes) {
      if (node.reported()) describe(node, [&](Row row) { rows.add(node.host, std::move(row)); });
    }
    return rows.table("Hosts", std::move(columns));
  }

  void add_summary() {
    report::Table table = {{"Node", "Hostname", "Status", "Duration", "Top fail reason"}};
    for (const NodeResult& node : cluster_.nodes) {
      table.rows.push_back({std::to_string(node.node_rank), node.host, node.status(),
                            node.reported() ? fmt::format("{:.1f}s", node.seconds) : "-",
                            node.passed() ? "" : cut(node.fail_reasons().front(), 120)});
    }
    constexpr int kMaxNameless = 1000;
    for (int i = 0; i < std::min(cluster_.nameless, kMaxNameless); ++i) {
      table.rows.push_back(
          {"-1", fmt::format("<missing-{}>", i), "FAIL", "-", "node: it left no result (silent-node)"});
    }
    report::Bullets counts = {
        {"Expected nodes: " + (cluster_.expected ? std::to_string(*cluster_.expected) : kUnknown),
         fmt::format("Reported nodes: {}", std::ranges::count_if(cluster_.nodes, &NodeResult::reported)),
         fmt::format("PASS: {}", cluster_.hosts(true).size()),
         fmt::format("FAIL: {}", cluster_.hosts(false).size() + cluster_.nameless)}};
    for (const Finding& finding : cluster_.findings) {
      if (finding.hosts.empty()) counts.items.push_back(fmt::format("Error: {} ({})", finding.message, finding.code));
    }
    text_ = report::render_markdown(
        {report::Heading{1, "Node-Local Smoke Test Report"}, std::move(counts), std::move(table)});
  }

  void add_drift(const char* title, bool of_firmware) {
    report::Table table = {{"Key", "Usual", "Hosts with it", "Odd value", "Odd hosts", "Verdict"}};
    for (const checks::Drift& drift : cluster_.drifts) {
      if (drift.trait.starts_with("nic_fw") != of_firmware) continue;
      table.rows.push_back({drift.trait, drift.usual, std::to_string(drift.usual_hosts.size()), drift.value,
                            report::show_hosts(drift.hosts),
                            drift.is_decisive && !config_.allow_drift ? "fail" : "warn"});
    }
    add(title, table);
  }

  void add_findings(const char* title, Topic topic) {
    add(title, tabulate({"Level", "Code", "Evidence"}, [&](const NodeResult& node, const AddRow& add_row) {
          for (const Finding& finding : node.findings) {
            if (finding.spec().topic == topic) add_row({name_of(finding.level), finding.code, finding.message});
          }
        }));
  }

  void add_ports() {
    add("NIC port-count summary",
        tabulate({"Selected ports", "All ports"}, [](const NodeResult& node, const AddRow& add_row) {
          add_row({std::to_string(std::ranges::count(node.ports, true, &PortResult::is_selected)),
                   std::to_string(node.ports.size())});
        }));
    add("NIC excluded ports (informational)",
        tabulate({"Port", "State", "Physical state"}, [](const NodeResult& node, const AddRow& add_row) {
          for (const PortResult& each : node.ports) {
            if (!each.is_selected) add_row({topology::net::name_of(each.port), each.port.state, each.physical_state});
          }
        }));
  }

  /// The GPUs that are unlike most of their model. An idle link is left out, since it may be saving power.
  void add_low_level() {
    const auto describe = [](const GpuResult& gpu) {
      const topology::gpus::PcieLink& link = gpu.health.link;
      return fmt::format("Gen {}, {} lanes, {}", show(link.generation), show(link.width),
                         show_amount(gpu.memory_bytes));
    };
    std::map<std::string, std::map<std::string, int>> counts;
    for (const NodeResult& node : cluster_.nodes) {
      for (const GpuResult& gpu : node.gpus) counts[gpu.model][describe(gpu)] += gpu.was_loaded ? 1 : 0;
    }
    add("GPU low-level outliers (PCIe link / HBM)",
        tabulate({"GPU", "Found", "Usual"}, [&](const NodeResult& node, const AddRow& add_row) {
          for (const GpuResult& gpu : node.gpus) {
            const auto usual =
                std::ranges::max_element(counts[gpu.model], {}, [](const auto& each) { return each.second; });
            if (gpu.was_loaded && describe(gpu) != usual->first)
              add_row({std::to_string(gpu.gpu), describe(gpu), usual->first});
          }
        }));
  }

  void add_clocks() {
    add("Cluster clock + time daemons",
        tabulate({"Synchronised", "Seconds ahead of the storage"}, [](const NodeResult& node, const AddRow& add_row) {
          const ClockFacts& clock = node.clock;
          add_row({!clock.is_synchronised   ? kUnknown
                   : *clock.is_synchronised ? "yes"
                                            : "no",
                   clock.ahead_seconds ? std::to_string(std::llround(*clock.ahead_seconds)) : kUnknown});
        }));
  }

  void add_tooling() {
    add("Tooling self-latency (`rocm-smi --version`)",
        tabulate({"Seconds for the GPU driver to answer"},
                 [&](const NodeResult& node, const AddRow& add_row) {
                   if (node.driver_seconds > config_.driver_warn_seconds) add_row({show(node.driver_seconds)});
                 }),
        "No GPU driver was slow to answer. It is asked directly, and no tool is run.");
    add("Tooling availability", tabulate({"On the PATH", "Absent"}, [](const NodeResult& node, const AddRow& add_row) {
          std::vector<std::string> present;
          std::vector<std::string> absent;
          for (const Tool& tool : node.tools) (tool.path.empty() ? absent : present).push_back(tool.name);
          add_row({listed(present), listed(absent)});
        }));
  }

  void add_use() {
    const auto gpus_where = [&](const char* column, auto figure_of) {
      return tabulate({"GPU", column}, [&](const NodeResult& node, const AddRow& add_row) {
        for (const GpuResult& gpu : node.gpus) {
          const std::string figure = figure_of(gpu.health);
          if (!figure.empty()) add_row({std::to_string(gpu.gpu), figure});
        }
      });
    };
    add("GPU pre-touch HBM usage outliers", gpus_where("In use", [&](const GpuHealth& gpu) {
          return gpu.used_bytes >= node_.busy_gib * 1024 * kMebibyte ? show_amount(gpu.used_bytes) : "";
        }));
    add("GPU compute-activity outliers", gpus_where("Percent busy", [&](const GpuHealth& gpu) {
          return gpu.busy_percent >= node_.busy_percent ? show(gpu.busy_percent) : "";
        }));
  }

  void add_rates() {
    report::Table table =
        tabulate({"GEMM TFLOPS (min / median / max)", "Copy GB/s (min / median / max)", "All-reduce bus GB/s"},
                 [](const NodeResult& node, const AddRow& add_row) {
                   if (std::ranges::none_of(node.gpus, [](const GpuResult& gpu) { return gpu.copy_gbs.has_value(); }))
                     return;
                   add_row({show_spread(node, &GpuResult::gemm_tflops), show_spread(node, &GpuResult::copy_gbs),
                            node.all_reduce && node.all_reduce->gbs ? show(node.all_reduce->gbs) : "not measured"});
                 });
    if (!table.rows.empty()) add("Tier 2 perf summary", table);
  }

  void add_failures() {
    report::Document body;
    for (const NodeResult& node : cluster_.nodes) {
      if (node.passed()) continue;
      report::Bullets reasons;
      for (const Finding& finding : node.findings) {
        if (finding.level == Level::kFail) reasons.items.push_back(reason_of(finding) + ". " + finding.remedy);
      }
      body.insert(body.end(), {report::Heading{3, node.host}, std::move(reasons)});
    }
    if (!body.empty()) add("Failing nodes -- full reasons", body);
  }

  void add_remarks() {
    report::Table table =
        tabulate({"Level", "Code", "Evidence", "Remedy"}, [](const NodeResult& node, const AddRow& add_row) {
          for (const Finding& finding : node.findings) {
            if (finding.level == Level::kFail) continue;
            add_row({name_of(finding.level), finding.code, finding.message, finding.remedy});
          }
        });
    if (table.rows.empty()) return;
    text_ += "\n" +
             report::render_markdown({report::Heading{1, "Warnings, and what could not be checked"}, std::move(table)});
  }

  const ClusterResult& cluster_;
  const SmokeConfig& node_;
  const ClusterConfig& config_;
  std::string text_;
};

}  // namespace

std::string smoke_report(const ClusterResult& cluster, const SmokeConfig& node, const ClusterConfig& config) {
  return SmokeReport(cluster, node, config).build();
}

}  // namespace rw::tool::smoke
