#include "rankwire/preflight/figures/cases.hpp"

#include <fmt/format.h>

#include <set>

#include "rankwire/preflight/analysis/verdict.hpp"
#include "rankwire/report/host_rows.hpp"

namespace rw::tool::preflight::figures {
namespace {

void add_sends(std::vector<RailRate>& rails, const Diagnosis& diagnosis, const TestRun& run) {
  const std::vector<Case> cases = cases_of(run);
  const bool has_own = std::ranges::any_of(cases, [](const Case& each) { return !each.any().by_nccl; });
  for (const Case& each : cases) {
    if (has_own && each.any().by_nccl) continue;
    for (const Case::Group& group : each.groups) {
      const int from = node_of(diagnosis.nodes, group.ranks.front());
      const int to = node_of(diagnosis.nodes, group.ranks.back());
      if (from < 0 || to < 0) continue;
      RailRate rail = {diagnosis.nodes[from].host.name, diagnosis.nodes[to].host.name,
                       fmt::format("rank {}", group.ranks.front()), fmt::format("rank {}", group.ranks.back())};
      for (const auto& [size, measurement] : group.measurements) {
        rail.gbs = measurement->busbw_gbs;
        rail.wrong += measurement->wrong;
        if (!rail.is_slow()) rail.retest = measurement->retest;
      }
      rails.push_back(std::move(rail));
    }
  }
}

}  // namespace

Health health_of(const Measurement& measurement) {
  if (measurement.wrong > 0) return Health::kWrong;
  return measurement.is_slow() ? Health::kSlow : Health::kSound;
}

Health health_of(const RailRate& rail) {
  if (rail.wrong > 0) return Health::kWrong;
  if (!rail.fault.empty()) return Health::kDead;
  return rail.is_slow() ? Health::kSlow : Health::kSound;
}

const char* name_of(Health health) {
  return std::array{"ok", "slow", "wrong data", "dead"}.at(static_cast<std::size_t>(health));
}

std::string describe(const RailRate& rail) {
  const Health health = health_of(rail);
  const std::string ends = fmt::format("{} {} → {} {}", rail.from, rail.from_port, rail.to, rail.to_port);
  if (health == Health::kDead) return fmt::format("{}: dead, {}", ends, rail.fault);
  return fmt::format("{}: {}, {}", ends, show_gbs(rail.best_gbs()), name_of(health));
}

MeasuredLinks measured_links(const Diagnosis& diagnosis) {
  MeasuredLinks links;
  for (const TestRun& run : diagnosis.tests)
    append(links.rails, filtered(run.rails, std::not_fn(&RailRate::is_excluded)));
  const bool has_scan = !links.rails.empty();
  for (const TestRun& run : diagnosis.tests) {
    if (!has_scan && run.test->is_one_way()) add_sends(links.rails, diagnosis, run);
  }
  if (!links.rails.empty()) links.source = has_scan ? "link-scan" : "inter-p2p";
  if (diagnosis.plan) append(links.rails, analysis::excluded_rails(*diagnosis.plan));
  return links;
}

std::vector<Case> cases_of(const TestRun& run) {
  std::vector<Case> cases;
  std::map<std::pair<std::string, std::vector<int>>, std::size_t> rows;
  for (const Measurement& measurement : run.measurements) {
    if (measurement.samples.empty()) continue;
    auto own = std::ranges::find(cases, measurement.label, &Case::label);
    if (own == cases.end()) own = cases.insert(own, {measurement.label});
    own->sizes.emplace(measurement.size, &measurement);
    const auto [row, is_new] = rows.try_emplace({measurement.label, measurement.ranks()}, own->groups.size());
    if (is_new) own->groups.push_back({row->first.second});
    // If a group was measured twice, the later figure counts, but it must not hide a fault.
    const Measurement*& cell = own->groups[row->second].measurements[measurement.size];
    if (cell == nullptr || health_of(measurement) >= health_of(*cell)) cell = &measurement;
  }
  return cases;
}

GroupNames::GroupNames(const Diagnosis& diagnosis, const TestRun& run)
    : nodes_(diagnosis.nodes), is_one_way_(run.test->is_one_way()) {
  for (int node = 0; node < std::ssize(nodes_); ++node) {
    for (const int rank : nodes_[node].ranks) node_of_[rank] = node;
  }
}

int GroupNames::node(int rank) const {
  const auto found = node_of_.find(rank);
  return found != node_of_.end() ? found->second : -1;
}

std::string GroupNames::hosts(const std::vector<int>& ranks) const {
  const auto host = [&](int rank) { return node(rank) >= 0 ? nodes_[node(rank)].host.name : "unknown"; };
  if (is_one_way_) return host(ranks.front()) + " → " + host(ranks.back());
  constexpr std::size_t kMaxLetters = 80;
  const std::vector<std::string> of_rank = mapped(ranks, host);
  const std::string all = report::show_hosts(of_rank);
  const std::size_t others = std::set(of_rank.begin(), of_rank.end()).size() - 1;
  return all.size() <= kMaxLetters || others == 0 ? all : fmt::format("{} and {} more", of_rank.front(), others);
}

std::string GroupNames::nodes(const std::vector<int>& ranks) const {
  if (is_one_way_) return fmt::format("{} → {}", node(ranks.front()), node(ranks.back()));
  std::set<int> nodes;
  for (const int rank : ranks) nodes.insert(node(rank));
  nodes.erase(-1);
  return show_ranges({nodes.begin(), nodes.end()});
}

std::string GroupNames::ranks(const std::vector<int>& ranks) const {
  if (is_one_way_) return fmt::format("{} → {}", ranks.front(), ranks.back());
  std::vector<int> sorted = ranks;
  std::ranges::sort(sorted);
  const int step = sorted.size() > 4 ? sorted[1] - sorted[0] : 1;
  const bool is_even = std::ranges::adjacent_find(sorted, [&](int a, int b) { return b - a != step; }) == sorted.end();
  return step > 1 && is_even ? fmt::format("{},{},...,{}", sorted[0], sorted[1], sorted.back()) : show_ranges(sorted);
}

std::string show_size(const Measurement& measurement) {
  if (measurement.p99_us) {
    return measurement.size % 1024 == 0 ? fmt::format("{}KiB", measurement.size / 1024)
                                        : fmt::format("{}B", measurement.size);
  }
  return measurement.tflops ? fmt::format("{0}x{0}x{0}", measurement.size) : fmt::format("{}MB", measurement.size);
}

}  // namespace rw::tool::preflight::figures
