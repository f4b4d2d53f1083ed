#include "rankwire/preflight/figures/cases.hpp"

#include <fmt/format.h>

#include <set>

#include "rankwire/preflight/figures/health.hpp"
#include "rankwire/preflight/figures/parts.hpp"

namespace rw::tool::preflight::figures {

std::vector<Case> cases_of(const TestRun& run) {
  std::vector<Case> cases;
  std::map<std::pair<std::string, std::vector<int>>, std::size_t> rows;
  for (const Measurement& measurement : run.measurements) {
    if (measurement.samples.empty()) continue;
    auto own = std::ranges::find(cases, measurement.label, &Case::label);
    if (own == cases.end()) own = cases.insert(own, {measurement.label});
    own->sizes.emplace(measurement.size, &measurement);
    const auto [row, is_new] = rows.try_emplace({measurement.label, ranks_of(measurement)}, own->groups.size());
    if (is_new) own->groups.push_back({row->first.second});
    // If a group was measured twice, the later figure counts, but it must not hide a fault.
    const Measurement*& cell = own->groups[row->second].measurements[measurement.size];
    if (cell == nullptr || health_of(measurement) >= health_of(*cell)) cell = &measurement;
  }
  return cases;
}

GroupNames::GroupNames(const Diagnosis& diagnosis, const TestRun& run)
    : nodes_(diagnosis.nodes), is_one_way_(is_one_way(run)) {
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
  return is_one_way_ ? host(ranks.front()) + " → " + host(ranks.back()) : host(ranks.front());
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

}  // namespace rw::tool::preflight::figures
