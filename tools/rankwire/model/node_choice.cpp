#include "rankwire/model/node_choice.hpp"

#include <map>

namespace rw::tool {
namespace {

using Hosts = std::set<std::string>;

/// The faulty links that are still to be avoided, from both of their ends.
using Graph = std::map<std::string, Hosts>;

/// Finds a smallest set of hosts that touches every link. That is hard only for a dense tangle, where the search
/// settles for a good set once its steps are spent.
class CoverSearch {
 public:
  explicit CoverSearch(const Diagnosis& diagnosis) : diagnosis_(diagnosis) {
    for (const Node& node : diagnosis.nodes) {
      if (!node.ranks.empty()) first_rank_[node.host.name] = node.ranks.front();
    }
    for (const Finding& finding : diagnosis.findings) {
      if (finding.level == Level::kWarn) warnings_.insert(finding.hosts.begin(), finding.hosts.end());
    }
  }

  /// Adds to the hosts that are out already.
  Hosts cover(Graph graph, Hosts out) {
    for (const std::string& host : out) cut(graph, host);
    while (!graph.empty()) {
      // Parts that share no host are searched one by one, or the search would multiply.
      Graph part;
      for (std::vector<std::string> next = {graph.begin()->first}; !next.empty();) {
        auto host = graph.extract(next.back());
        next.pop_back();
        if (!host) continue;
        next.insert(next.end(), host.mapped().begin(), host.mapped().end());
        part.insert(std::move(host));
      }
      out = cover_part(std::move(part), std::move(out));
    }
    return out;
  }

 private:
  static void cut(Graph& graph, const std::string& host) {
    const auto own = graph.extract(host);
    if (!own) return;
    for (const std::string& partner : own.mapped()) {
      graph[partner].erase(own.key());
      if (graph[partner].empty()) graph.erase(partner);
    }
  }

  Hosts cover_part(Graph graph, Hosts out) {
    const auto links = [](const auto& host) { return host.second.size(); };
    while (!graph.empty()) {
      const auto [host, partners] = *std::ranges::min_element(graph, {}, links);
      if (partners.size() > 1) break;
      // The partner of a host with one faulty link avoids that link, and perhaps more.
      const std::string& partner = *partners.begin();
      const bool is_tie = graph[partner].size() == 1;
      cut(graph, *out.insert(is_tie && unfitness(host, out) > unfitness(partner, out) ? host : partner).first);
    }
    if (graph.empty()) return out;

    const auto [host, partners] = *std::ranges::max_element(
        graph, {}, [&](const auto& each) { return std::pair(links(each), unfitness(each.first, {})); });
    Hosts without_host = out;
    without_host.insert(host);
    const bool is_cycle = partners.size() == 2;
    if (!is_cycle) steps_left_ -= std::ssize(graph);
    if (is_cycle || steps_left_ < 0) return cover(std::move(graph), std::move(without_host));
    out.insert(partners.begin(), partners.end());
    const std::array choices = {cover(graph, std::move(without_host)), cover(graph, std::move(out))};
    return std::ranges::min(choices, {}, &Hosts::size);
  }

  /// Decides between two hosts that would do equally well. On cables, the rest stay joined if neighbours leave. Then
  /// goes the host with more warnings, and then the later, since the first is often the meeting point.
  std::tuple<bool, std::size_t, int> unfitness(const std::string& host, const Hosts& out) const {
    const auto rank_of = [&](const std::string& name) {
      return first_rank_.contains(name) ? first_rank_.at(name) : -1;
    };
    const bool has_relays = diagnosis_.plan && diagnosis_.plan->has_relays() && rank_of(host) >= 0;
    const auto is_neighbour = [&](const std::string& other) {
      return rank_of(other) >= 0 && !diagnosis_.plan->direct_hops(rank_of(host), rank_of(other)).empty();
    };
    return {has_relays && std::ranges::any_of(out, is_neighbour), warnings_.count(host), rank_of(host)};
  }

  const Diagnosis& diagnosis_;
  std::map<std::string, int> first_rank_;
  std::multiset<std::string> warnings_;
  std::ptrdiff_t steps_left_ = 20'000;
};

}  // namespace

bool is_link_fault(const Finding& finding) {
  return finding.is(Code::kDeadLink, Code::kSlowLink) && finding.hosts.size() == 2 &&
         finding.hosts.front() != finding.hosts.back();
}

std::vector<std::string> hosts_at_fault(const Diagnosis& diagnosis, const Finding& finding) {
  if (!finding.hosts.empty() || finding.spec().breaks != Requirement::kFullSpeed) return finding.hosts;
  return mapped(diagnosis.nodes, [](const Node& node) { return node.host.name; });
}

bool clears_nodes(const Diagnosis& diagnosis) {
  return diagnosis.is_finished && std::ranges::none_of(diagnosis.findings, [&](const Finding& finding) {
           return finding.level == Level::kFail && hosts_at_fault(diagnosis, finding).empty();
         });
}

std::set<std::string> hosts_to_leave_out(const Diagnosis& diagnosis) {
  const bool may_choose = clears_nodes(diagnosis);
  Hosts out;
  Graph graph;
  for (const Finding& finding : diagnosis.findings) {
    if (finding.level != Level::kFail) continue;
    const std::vector<std::string> hosts = hosts_at_fault(diagnosis, finding);
    if (!may_choose || !is_link_fault(finding)) {
      out.insert(hosts.begin(), hosts.end());
      continue;
    }
    graph[hosts.front()].insert(hosts.back());
    graph[hosts.back()].insert(hosts.front());
    // An end that the tests lost may be dead, whatever its link is.
    for (const std::string& host : hosts) {
      if (has(diagnosis.lost_hosts, host)) out.insert(host);
    }
  }
  return CoverSearch(diagnosis).cover(std::move(graph), std::move(out));
}

}  // namespace rw::tool
