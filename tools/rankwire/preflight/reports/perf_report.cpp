

#include <cctype>
#include <map>
#include <set>

#include "rankwire/model/units.hpp"
#include "rankwire/preflight/figures/cases.hpp"
#include "rankwire/preflight/figures/figures.hpp"
#include "rankwire/preflight/reports/reports.hpp"

namespace rw::tool::preflight::reports {
namespace {

/// Beyond this many, only the rails that were suspect or faulty are listed, the worst first.
constexpr std::size_t kMaxListedRails = 256;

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
  for (const topology::net::RdmaPort& port : node.host.machine.network.rdma_ports) {
    if (!port.active() || !port.rate_gbps) continue;
    table.rows.push_back({fmt::format("{}:{}", port.device, port.port), fmt::format("{:.2f}", *port.rate_gbps / 8)});
  }
  document.emplace_back(Caption{"IB Bandwidth roofline (GB/s)"});
  if (table.rows.empty()) {
    document.emplace_back(Paragraph{"None: node 0 has no active RDMA port with a nominal rate."});
  } else {
    document.emplace_back(std::move(table));
  }
}

/// Two decimals, and more where those would leave fewer than three digits.
std::string show_rate(double rate) { return rate >= 1 ? fmt::format("{:.2f}", rate) : show_figure(rate); }

std::string time_cell(const Measurement& measurement) { return fmt::format("{:.2f}", measurement.time_us); }
std::string tail_cell(const Measurement& measurement) { return fmt::format("{:.2f}", measurement.p99_us.value_or(0)); }

std::string rate_cell(const Measurement& measurement) {
  if (measurement.wrong > 0) return fmt::format("{} wrong", measurement.wrong);
  return show_rate(measurement.rate()) + (!measurement.retest           ? ""
                                          : measurement.retest->is_slow ? " slow"
                                                                        : " retested");
}

std::string show_retest(const Retest& retest) {
  const std::string expectation = fmt::format("{} expected from {}", show_rate(retest.expected),
                                              retest.against_baseline ? "the baseline" : "its peers");
  if (retest.trials == 0) return "others with the same end were retested; " + expectation;
  return fmt::format("best {} in {}; {}", show_rate(retest.best), count_of(retest.trials, "trial"), expectation);
}

/// "5 + 20 at 2MB, 4MB; 1 + 3 at 8MB".
std::string show_repeats(const figures::Case& one_case) {
  std::vector<std::pair<std::string, std::vector<std::string>>> runs;
  for (const auto& [size, any] : one_case.sizes) {
    const std::string repeats = fmt::format("{} + {}", any->warmup, any->iterations);
    if (runs.empty() || runs.back().first != repeats) runs.push_back({repeats, {}});
    runs.back().second.push_back(figures::show_size(*any));
  }
  if (runs.size() == 1) return runs.front().first;
  return listed(mapped(runs, [](const auto& run) { return run.first + " at " + listed(run.second); }), "; ");
}

/// The section of one test.
class TestReport {
 public:
  TestReport(Document& document, const Diagnosis& diagnosis, const TestRun& run,
             const std::optional<std::string>& plot_name)
      : document_(document), diagnosis_(diagnosis), run_(run), plot_name_(plot_name), names_(diagnosis, run) {}

  void add() {
    const char* const otherwise = run_.outcome == Outcome::kPassed ? "the checked data was right" : "see the findings";
    document_.emplace_back(Paragraph{fmt::format("Test {} {}: {}.", run_.test->token, name_of(run_.outcome),
                                                 run_.reason.empty() ? otherwise : run_.reason)});
    if (!run_.configuration.empty()) document_.emplace_back(Paragraph{"Configuration: " + run_.configuration + "."});
    if (run_.limit) {
      document_.emplace_back(
          Paragraph{fmt::format("Limit: {} GB/s ({}).", show_rate(run_.limit->gbs), run_.limit->source)});
    }
    add_notes(document_, run_.notes);
    for (const figures::Case& each : figures::cases_of(run_)) add_case(each);
    if (!run_.measurements.empty()) add_wall_clock();
    if (!run_.rails.empty()) add_rails();
  }

 private:
  void add_table(std::string caption, Table table) {
    if (table.rows.empty()) return;
    document_.emplace_back(Caption{std::move(caption)});
    document_.emplace_back(std::move(table));
  }

  bool is_ring() const { return run_.test->is_ring(); }

  /// A row for each group and a column for each size.
  Table by_size(const figures::Case& one_case, std::string (*cell)(const Measurement&)) const {
    Table table = {{is_ring() ? "ring" : "Hostname", "Node", "Rank"}};
    for (const auto& [size, any] : one_case.sizes) table.columns.push_back(figures::show_size(*any));
    for (const auto& [ranks, measurements] : one_case.groups) {
      Table::Row row = {is_ring() ? std::to_string(table.rows.size()) : names_.hosts(ranks), names_.nodes(ranks),
                        names_.ranks(ranks)};
      for (const auto& [size, any] : one_case.sizes)
        row.push_back(measurements.contains(size) ? cell(*measurements.at(size)) : "-");
      table.rows.push_back(std::move(row));
    }
    return table;
  }

  Table retests(const figures::Case& one_case) const {
    Table table = {{"Hostname", "Node", "Rank", "Size", "At first", "Retest", "Verdict"}};
    for (const auto& [ranks, measurements] : one_case.groups) {
      for (const auto& [size, own] : measurements) {
        if (!own->retest) continue;
        table.rows.push_back({names_.hosts(ranks), names_.nodes(ranks), names_.ranks(ranks), figures::show_size(*own),
                              show_rate(own->rate()), show_retest(*own->retest),
                              figures::name_of(figures::health_of(*own))});
      }
    }
    return table;
  }

  void add_case(const figures::Case& one_case) {
    const std::string& label = one_case.label;
    const char* const rate = one_case.any().tflops     ? " TFLOPS"
                             : is_ring()               ? " bandwidth of one link (GB/s)"
                             : run_.test->is_one_way() ? " bandwidth (GB/s)"
                                                       : " bus bandwidth (GB/s)";
    add_table(label + " median time (us)", by_size(one_case, time_cell));
    if (one_case.any().p99_us) add_table(label + " 99th percentile (us)", by_size(one_case, tail_cell));
    add_table(label + rate, by_size(one_case, rate_cell));
    document_.emplace_back(Paragraph{"Warm-up + timed calls: " + show_repeats(one_case) + "."});
    add_table(label + " suspects", retests(one_case));
    if (plot_name_) add_plots(label, figures::bar_charts(run_, one_case, names_));
  }

  void add_wall_clock() {
    std::map<int, double> seconds;
    for (const Measurement& measurement : run_.measurements) {
      for (const RankSample& sample : measurement.samples) seconds[sample.rank] += sample.wall_seconds;
    }
    Table table = {{"Hostname", "Node", "Rank", "Seconds of each rank"}};
    for (const Node& node : diagnosis_.nodes) {
      if (std::ranges::none_of(node.ranks, [&](int rank) { return seconds.contains(rank); })) continue;
      const auto times = mapped(
          node.ranks, [&](int rank) { return seconds.contains(rank) ? fmt::format("{:.2f}", seconds[rank]) : "-"; });
      table.rows.push_back(
          {node.host.name, std::to_string(&node - diagnosis_.nodes.data()), show_ranges(node.ranks), listed(times)});
    }
    add_table(std::string(run_.test->token) + " wall clock", std::move(table));
  }

  Table rails_by_node() const {
    Table table = {{"Hostname", "Node", "Sent: least", "median", "most", "Received: least", "median", "most", "Slow",
                    "Dead or wrong"}};
    const std::map<std::string, figures::HostRates> hosts = figures::rates_by_host(run_.rails);
    for (const Node& node : diagnosis_.nodes) {
      const auto own = hosts.find(node.host.name);
      if (own == hosts.end()) continue;
      Table::Row& row =
          table.rows.emplace_back(Table::Row{node.host.name, std::to_string(&node - diagnosis_.nodes.data())});
      for (const std::vector<double>& rates : {own->second.sent_gbs, own->second.received_gbs}) {
        const figures::Spread spread = rates.empty() ? figures::Spread() : figures::spread_of(rates);
        for (const double rate : {spread.least, spread.value, spread.most})
          row.push_back(rates.empty() ? "-" : show_rate(rate));
      }
      row.insert(row.end(), {std::to_string(own->second.slow), std::to_string(own->second.failed)});
    }
    return table;
  }

  void add_rails() {
    add_table("link-scan bandwidth of one rail, by node (GB/s)", rails_by_node());
    std::vector<const RailRate*> shown;
    const bool lists_all = run_.rails.size() <= kMaxListedRails;
    for (const RailRate& rail : run_.rails) {
      if (lists_all || rail.retest || figures::health_of(rail) != figures::Health::kSound) shown.push_back(&rail);
    }
    std::ranges::stable_sort(shown, std::greater(), [](const RailRate* rail) { return figures::health_of(*rail); });
    shown.resize(std::min(shown.size(), kMaxListedRails));

    Table table = {{"From", "Port", "To", "Port", "Transport", "GB/s", "Nominal GB/s", "Verdict", "Detail"}};
    for (const RailRate* rail : shown) {
      const std::string detail = rail->wrong > 0                       ? count_of(rail->wrong, "wrong byte")
                                 : rail->retest && rail->fault.empty() ? show_retest(*rail->retest)
                                                                       : rail->fault;
      table.rows.push_back({rail->from, rail->from_port, rail->to, rail->to_port, rail->transport,
                            figures::health_of(*rail) == figures::Health::kDead ? "-" : show_rate(rail->gbs),
                            rail->nominal_gbs   ? show_rate(*rail->nominal_gbs)
                            : rail->is_excluded ? "-"
                                                : "none",
                            figures::name_of(figures::health_of(*rail)), detail});
    }
    add_table("link-scan rails", std::move(table));
    if (!lists_all) {
      document_.emplace_back(
          Note{fmt::format("{} of {} measurements are listed: the faulty, then the suspect. The JSON has them all.",
                           shown.size(), run_.rails.size())});
    }
    if (plot_name_) add_plots("rails", figures::bar_charts(run_, diagnosis_.nodes));
  }

  /// As <token>/<name>.<label>.<chart>.png. The label and the chart have no dot, which is how a run knows its own.
  void add_plots(std::string label, const figures::BarCharts& charts) {
    std::ranges::replace_if(
        label, [](unsigned char c) { return std::isalnum(c) == 0; }, '-');
    const auto earlier_runs =
        std::count_if(diagnosis_.tests.data(), &run_, [&](const TestRun& other) { return other.test == run_.test; });
    if (earlier_runs > 0) label += fmt::format("-run{}", earlier_runs + 1);
    for (const auto& [chart, drawing] : charts) {
      document_.emplace_back(
          report::Figure{fmt::format("{}/{}.{}.{}.png", run_.test->token, *plot_name_, label, chart), drawing});
    }
  }

  Document& document_;
  const Diagnosis& diagnosis_;
  const TestRun& run_;
  const std::optional<std::string>& plot_name_;
  figures::GroupNames names_;
};

void add_tests(Document& document, const Diagnosis& diagnosis, const std::optional<std::string>& plot_name) {
  // Indexed by Scope. Scripts written for Primus look for these headings.
  constexpr std::array kChapters = {"Square Gemm Perf", "IntraNode Comm Perf", "InterNode Comm", "Whole Job",
                                    "Link Scan"};
  constexpr std::array kSections = {"", "IntraNode", "InterNode", "Whole Job", ""};
  std::optional<Scope> chapter;
  for (const PerfTest& test : kPerfTests) {
    bool is_first = true;
    for (const TestRun& run : diagnosis.tests) {
      if (run.test->token != test.token) continue;
      const auto scope = static_cast<std::size_t>(test.scope);
      if (std::exchange(chapter, test.scope) != test.scope) document.emplace_back(Heading{1, kChapters.at(scope)});
      if (!std::exchange(is_first, false)) {
        document.emplace_back(Heading{2, fmt::format("{}, again on the remaining nodes", test.token)});
      } else if (*kSections.at(scope) != '\0') {
        document.emplace_back(Heading{2, fmt::format("{} - {}", kSections.at(scope), test.title)});
      }
      TestReport(document, diagnosis, run, plot_name).add();
    }
  }
}

}  // namespace

Document perf_report(const Diagnosis& diagnosis, const std::optional<std::string>& plot_name) {
  Document document;
  add_notes(document, diagnosis.notes);
  add_legend(document, diagnosis);
  if (!diagnosis.nodes.empty()) add_roofline(document, diagnosis.nodes.front());
  add_transports(document, diagnosis);
  add_tests(document, diagnosis, plot_name);
  add_findings(document, diagnosis);
  document.emplace_back(
      Paragraph{fmt::format("Overall Status: {}. Generated {}. An MB is 2^20 bytes and a GB/s is 10^9 bytes a second.",
                            status_name(worst_level(diagnosis.findings)), diagnosis.generated)});
  add_start_failure(document, diagnosis);
  return document;
}

}  // namespace rw::tool::preflight::reports
