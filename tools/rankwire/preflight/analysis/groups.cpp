#include "rankwire/preflight/analysis/groups.hpp"

#include <algorithm>
#include <span>

namespace rw::tool::preflight::analysis {
namespace {

using Nodes = std::span<const Node>;

std::vector<std::vector<Nodes>> cut_into_runs(Nodes nodes, std::size_t size) {
  std::vector<std::vector<Nodes>> passes(1);
  for (std::size_t first = 0; first + 1 < nodes.size(); first += size) {
    passes.front().push_back(nodes.subspan(first, std::min(size, nodes.size() - first)));
  }
  if (nodes.size() > size && nodes.size() % size == 1) passes.push_back({nodes.last(size)});
  return passes;
}

Pass rings_through(Nodes nodes) {
  Pass pass;
  for (const Node& node : nodes) {
    pass.resize(std::max(pass.size(), node.ranks.size()));
    for (std::size_t local = 0; local < node.ranks.size(); ++local) pass[local].push_back(node.ranks[local]);
  }
  std::erase_if(pass, [](const Group& ring) { return ring.size() < 2; });
  return pass;
}

}  // namespace

Pass intra_groups(const std::vector<Node>& nodes, std::size_t size) {
  Pass groups;
  for (const Node& node : nodes) {
    for (std::size_t i = 0; i < node.ranks.size(); ++i) {
      if (i % size == 0) groups.emplace_back();
      groups.back().push_back(node.ranks[i]);
    }
  }
  return groups;
}

std::vector<Pass> inter_groups(const std::vector<Node>& nodes, std::size_t size) {
  std::vector<Pass> passes;
  for (const std::vector<Nodes>& runs : cut_into_runs(nodes, size)) {
    Pass& pass = passes.emplace_back();
    for (const Nodes run : runs) {
      Group& group = pass.emplace_back();
      for (const Node& node : run) group.insert(group.end(), node.ranks.begin(), node.ranks.end());
      std::sort(group.begin(), group.end());
    }
  }
  return passes;
}

std::vector<Pass> p2p_pairs(const std::vector<Node>& nodes) {
  std::vector<Pass> passes;
  for (const std::vector<Nodes>& runs : cut_into_runs(nodes, 2)) {
    Pass pass;
    for (const Nodes pair : runs) std::ranges::move(rings_through(pair), std::back_inserter(pass));
    passes.push_back(pass);
    for (Group& pair : pass) std::swap(pair.front(), pair.back());
    passes.push_back(pass);
  }
  return passes;
}

Pass rings(const std::vector<Node>& nodes) { return rings_through(nodes); }

}  // namespace rw::tool::preflight::analysis
