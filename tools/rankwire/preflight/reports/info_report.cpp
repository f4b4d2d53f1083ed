

#include <map>
#include <set>

#include "rankwire/preflight/figures/cases.hpp"
#include "rankwire/preflight/reports/info_tables.hpp"
#include "rankwire/preflight/reports/reports.hpp"
#include "rankwire/report/host_rows.hpp"
#include "rankwire/topo/report.hpp"
#include "util/text.hpp"

namespace rw::tool::preflight::reports {
namespace {

/// Up to this many, each host has its own rows. Above it, hosts that are alike share theirs.
constexpr std::size_t kMaxListedHosts = 16;

class InfoReport {
 public:
  explicit InfoReport(const Diagnosis& diagnosis) : diagnosis_(diagnosis) {
    std::map<std::string_view, std::vector<const Check*>> checks;
    for (const Check& check : diagnosis.checks) checks[check.host].push_back(&check);
    std::multimap<std::string_view, const Node*> by_name;
    for (const Node& node : diagnosis.nodes) by_name.emplace(node.host.name, &node);
    for (const auto& [name, node] : by_name) {
      const topology::Machine& machine = node->host.machine;
      hosts_.push_back({diagnosis, *node, machine, topology::visible_gpus(machine, node->host.cuda_variables),
                        checks[name], is_brief_});
    }
  }

  Document build() && {
    add_summary();
    add_findings(document_, diagnosis_);
    for (const Section section : diagnosis_.sections) {
      document_.emplace_back(
          Heading{1, std::array{"Host Info", "GPU Info", "Network Info"}.at(static_cast<int>(section))});
      for (const InfoTable& table : info_tables()) {
        if (table.section == section) add_table(table);
      }
      if (section == Section::kGpu) add_wiring();
      if (section == Section::kNetwork) add_transports(document_, diagnosis_);
      add_checks(section);
    }
    add_start_failure(document_, diagnosis_);
    return std::move(document_);
  }

 private:
  void add_summary() {
    document_.emplace_back(Heading{1, diagnosis_.as_primus ? "Primus Preflight Report" : "Rankwire Preflight Report"});
    add_notes(document_, diagnosis_.notes);
    document_.emplace_back(
        Bullets{{"Checks: " + show_sections(diagnosis_), fmt::format("World Size: {}", diagnosis_.world_size),
                 "Generated: " + diagnosis_.generated,
                 fmt::format("Overall Status: {}", status_name(worst_level(diagnosis_.findings)))}});
  }

  void add_table(const InfoTable& kind) {
    const std::vector<std::string_view> names = split(kind.columns, ' ');
    const Table::Row columns(names.begin(), names.end());
    report::HostRows shared;
    Table table = shared.table("host", columns);
    for (const InfoHost& host : hosts_) {
      for (Table::Row& row : kind.rows_of(host)) {
        shared.add(host.node.host.name, row);
        row.insert(row.begin(), host.node.host.name);
        table.rows.push_back(std::move(row));
      }
    }
    document_.emplace_back(Heading{2, kind.title});
    if (table.rows.empty()) {
      document_.emplace_back(Paragraph{kind.if_empty});
    } else {
      document_.emplace_back(is_brief_ ? shared.table("host", columns) : table);
    }
  }

  /// Hosts that are wired alike share a matrix, so that an odd one stands out.
  void add_wiring() {
    std::vector<std::pair<Table, std::vector<std::string>>> wirings;
    for (const InfoHost& host : hosts_) {
      const Table matrix = topo::path_matrix(host.machine);
      if (host.machine.gpus.empty() || matrix.rows.size() < 2) continue;
      auto wiring = std::ranges::find_if(wirings, [&](const auto& each) { return each.first.rows == matrix.rows; });
      if (wiring == wirings.end()) wiring = wirings.insert(wiring, {matrix, {}});
      wiring->second.push_back(host.node.host.name);
    }
    if (!wirings.empty()) document_.emplace_back(Heading{2, "GPU Wiring"});
    for (auto& [matrix, hosts] : wirings) {
      document_.emplace_back(Paragraph{fmt::format("As advertised on {}:", report::show_hosts(hosts))});
      document_.emplace_back(std::move(matrix));
    }
  }

  /// The hosts on which a check passed share a row, even where its figures differ.
  void add_checks(Section section) {
    std::map<std::string_view, std::set<std::string_view>> ways_to_pass;
    for (const Check& check : diagnosis_.checks) {
      if (check.section == section && check.outcome == Outcome::kPassed) ways_to_pass[check.name].insert(check.detail);
    }
    report::HostRows rows;
    for (const Check& check : diagnosis_.checks) {
      if (check.section != section) continue;
      const bool varies = is_brief_ && check.outcome == Outcome::kPassed && ways_to_pass[check.name].size() > 1;
      rows.add(check.host, {check.name, name_of(check.outcome), varies ? "in the JSON" : check.detail});
    }
    document_.emplace_back(Heading{2, "Checks"});
    document_.emplace_back(rows.table("host", {"check", "outcome", "detail"}));
  }

  const Diagnosis& diagnosis_;
  const bool is_brief_ = diagnosis_.nodes.size() > kMaxListedHosts;
  std::vector<InfoHost> hosts_;
  Document document_;
};

}  // namespace

std::string show_sections(const Diagnosis& diagnosis) {
  const auto names = mapped(diagnosis.sections, [](Section section) { return name_of(section); });
  return names.empty() ? "none" : listed(names, ",");
}

void add_notes(Document& document, const std::vector<std::string>& notes) {
  for (const std::string& note : notes) document.emplace_back(Note{note});
}

void add_findings(Document& document, const Diagnosis& diagnosis) {
  document.emplace_back(Heading{1, "Findings"});
  Table table = {{"level", "code", "hosts", "message", "remedy"}};
  for (const Finding& finding : diagnosis.findings) {
    table.rows.push_back(
        {name_of(finding.level), finding.code, report::show_hosts(finding.hosts), finding.message, finding.remedy});
  }
  if (table.rows.empty()) {
    document.emplace_back(Paragraph{"None."});
  } else {
    document.emplace_back(std::move(table));
  }
}

void add_transports(Document& document, const Diagnosis& diagnosis) {
  if (diagnosis.links.empty()) return;
  Table table = {{"transport", "within", "pairs of ranks", "reason"}};
  for (const LinkUse& use : diagnosis.links) {
    table.rows.push_back(
        {use.transport, use.host.empty() ? "(between hosts)" : use.host, std::to_string(use.pairs), use.reason});
  }
  document.emplace_back(Heading{2, "Transports"});
  document.emplace_back(std::move(table));
}

void add_start_failure(Document& document, const Diagnosis& diagnosis) {
  if (!diagnosis.start_failure) return;
  const StartFailure& failure = *diagnosis.start_failure;
  document.emplace_back(Heading{1, "Distributed Init"});
  document.emplace_back(
      Bullets{{"Status: FAIL", fmt::format("Timeout: {:g} s", failure.timeout_seconds), "Master: " + failure.master,
               fmt::format("World Size: {}", diagnosis.world_size), "Error: " + failure.error}});
}

Document info_report(const Diagnosis& diagnosis) { return InfoReport(diagnosis).build(); }

}  // namespace rw::tool::preflight::reports
