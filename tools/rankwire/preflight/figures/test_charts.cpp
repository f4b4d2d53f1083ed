// What the tests measured, as charts.

#include <fmt/format.h>

#include <numeric>
#include <set>

#include "rankwire/preflight/figures/cases.hpp"
#include "rankwire/preflight/figures/figures.hpp"

namespace rw::tool::preflight::figures {
namespace {

using Quantity = double (*)(const Measurement&);

double main_figure(const Measurement& measurement) {
  return measurement.p99_us ? measurement.time_us : measurement.rate();
}
double tail_time(const Measurement& measurement) { return measurement.p99_us.value_or(0); }

ChartFrame frame_for(const TestRun& run, const Measurement& any, std::string title) {
  if (any.tflops) return {std::move(title), "order of the matrices", "TFLOPS"};
  if (any.p99_us) return {std::move(title), "message size", "time (µs)"};
  return {std::move(title), "message size", "bus bandwidth (GB/s)", run.limit};
}

Series series_of(const Case& one_case, std::string name, Quantity quantity) {
  Series series = {std::move(name)};
  for (const auto& [size, any] : one_case.sizes) {
    std::vector<double> values;
    Health worst = Health::kSound;
    for (const Case::Group& group : one_case.groups) {
      const auto found = group.measurements.find(size);
      if (found == group.measurements.end()) continue;
      values.push_back(quantity(*found->second));
      worst = std::max(worst, health_of(*found->second));
    }
    Spread spread = spread_of(std::move(values));
    spread.health = worst;
    series.samples.push_back({size, any->tflops ? std::to_string(size) : show_size(*any), spread});
  }
  return series;
}

}  // namespace

Spread spread_of(std::vector<double> values) {
  std::ranges::sort(values);
  return {std::midpoint(values[(values.size() - 1) / 2], values[values.size() / 2]), values.front(), values.back()};
}

std::map<std::string, HostRates> rates_by_host(const std::vector<RailRate>& rails) {
  std::map<std::string, HostRates> hosts;
  for (const RailRate& rail : rails) {
    const Health health = health_of(rail);
    if (health != Health::kDead) {
      hosts[rail.from].sent_gbs.push_back(rail.best_gbs());
      hosts[rail.to].received_gbs.push_back(rail.best_gbs());
    }
    if (health == Health::kSound) continue;
    for (const std::string& host : std::set{rail.from, rail.to})
      ++(health == Health::kSlow ? hosts[host].slow : hosts[host].failed);
  }
  return hosts;
}

Drawing draw_against_size(const TestRun& run) {
  std::vector<Series> series;
  for (const Case& each : cases_of(run)) {
    const bool has_tail = each.any().p99_us.has_value();
    series.push_back(series_of(each, each.label + (has_tail ? ", median" : ""), main_figure));
    if (has_tail) series.push_back(series_of(each, each.label + ", 99th percentile", tail_time));
  }
  const std::string title = fmt::format("{}{}", run.test->token, run.outcome == Outcome::kFailed ? " (failed)" : "");
  return draw_lines(frame_for(run, run.measurements.front(), title), series);
}

BarCharts bar_charts(const TestRun& run, const Case& one_case, const GroupNames& names) {
  const bool has_several = one_case.groups.size() > 1;
  std::vector<Bar> by_size;
  for (const Series::Sample& sample : series_of(one_case, "", main_figure).samples)
    by_size.push_back({sample.size_name, sample.spread});
  const std::string title = one_case.label + (has_several ? ": the groups' median and range" : "");
  BarCharts charts = {{"sizes", draw_bars(frame_for(run, one_case.any(), title), by_size)}};
  if (!has_several) return charts;

  const std::ptrdiff_t last = std::ssize(one_case.sizes) - 1;
  for (const std::ptrdiff_t index : std::set<std::ptrdiff_t>{0, last / 2, last}) {
    const auto& [size, any] = *std::next(one_case.sizes.begin(), index);
    std::vector<Bar> bars;
    for (const Case::Group& group : one_case.groups) {
      const auto found = group.measurements.find(size);
      if (found == group.measurements.end()) continue;
      const double value = main_figure(*found->second);
      // A group that skips ranks has a long name, and its first rank is enough to find it in the table.
      const std::string name = names.ranks(group.ranks);
      bars.push_back({name.size() > 16 ? fmt::format("{},...", group.ranks.front()) : name,
                      {value, value, value, health_of(*found->second)}});
    }
    ChartFrame frame = frame_for(run, *any, fmt::format("{} at {}", one_case.label, show_size(*any)));
    frame.x_title = "ranks";
    charts.emplace_back(show_size(*any), draw_bars(frame, bars));
  }
  return charts;
}

BarCharts bar_charts(const TestRun& run, const std::vector<Node>& nodes) {
  std::map<std::string, HostRates> hosts = rates_by_host(run.rails);
  BarCharts charts;
  for (const auto& [name, rates] : {std::pair{"sent", &HostRates::sent_gbs}, {"received", &HostRates::received_gbs}}) {
    std::vector<Bar> bars;
    for (const Node& node : nodes) {
      const std::vector<double>& own = hosts[node.host.name].*rates;
      if (!own.empty()) bars.push_back({std::to_string(&node - nodes.data()), spread_of(own)});
    }
    const std::string title = fmt::format("link scan, {}: the rails' median and range", name);
    if (!bars.empty()) charts.emplace_back(name, draw_bars({title, "node", "GB/s", run.limit}, bars));
  }
  return charts;
}

}  // namespace rw::tool::preflight::figures
