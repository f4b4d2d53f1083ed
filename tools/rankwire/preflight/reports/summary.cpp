#include "rankwire/model/node_choice.hpp"
#include "rankwire/preflight/figures/cases.hpp"
#include "rankwire/preflight/reports/reports.hpp"

namespace rw::tool::preflight::reports {
namespace {

// By port and not by pair, which would be too many series for a large cluster.
constexpr report::Metric kSendRate = {"port_send_bytes_per_second",
                                      "To the port's slowest partner; 0 if a link is dead."};
constexpr report::Metric kReceiveRate = {"port_receive_bytes_per_second",
                                         "From the port's slowest partner; 0 if a link is dead."};
constexpr report::Metric kLatency = {"latency_seconds", "The median all-reduce of the smallest size."};

void add_rates(report::RunSummary& summary, const TestRun& run) {
  for (const RailRate& rail : run.rails) {
    const double rate = rail.fault.empty() ? rail.best_gbs() * 1e9 : 0;
    summary.add_rate(kSendRate, {{"host", rail.from}, {"port", rail.from_port}}, rate);
    summary.add_rate(kReceiveRate, {{"host", rail.to}, {"port", rail.to_port}}, rate);
  }
  for (const figures::Case& each : figures::cases_of(run)) {
    if (each.any().p99_us) {
      summary.add_rate(kLatency, {{"case", each.label}}, each.any().time_us / 1e6);
      continue;
    }
    for (const figures::Case::Group& group : each.groups) {
      const Measurement& largest = *group.measurements.rbegin()->second;
      if (largest.tflops) {
        summary.add_rate(report::kGemmRate, {{"host", listed(largest.hosts)}}, *largest.tflops * 1e12);
      } else {
        summary.add_rate(report::kBusBandwidth, {{"test", std::string(run.test->token)}, {"case", each.label}},
                         largest.busbw_gbs * 1e9);
      }
    }
  }
}

}  // namespace

report::RunSummary run_summary(const Diagnosis& diagnosis) {
  report::RunSummary summary = {
      "preflight", worst_level(diagnosis.findings) != Level::kFail, {}, diagnosis.findings, diagnosis.checks};
  const bool clears = clears_nodes(diagnosis);
  for (const Node& node : diagnosis.nodes) summary.nodes[node.host.name] = clears;
  for (const std::string& host : hosts_to_leave_out(diagnosis)) summary.nodes[host] = false;
  for (const TestRun& run : diagnosis.tests) {
    summary.tests.push_back({std::string(run.test->token), run.outcome, run.reason, run.seconds});
    add_rates(summary, run);
  }
  return summary;
}

}  // namespace rw::tool::preflight::reports
