// Judges the nodes together. A node that passed on its own may fail beside its peers.
#pragma once

#include "rankwire/model/node_marks.hpp"
#include "rankwire/smoke/command.hpp"
#include "rankwire/smoke/result.hpp"

namespace rw::tool::smoke {

/// Which nodes should have reported. A list overrides the count, and may spell a name with more or less of its domain.
struct Expectation {
  std::optional<int> count;
  std::vector<std::string> hosts;

  std::optional<int> size() const { return hosts.empty() ? count : static_cast<int>(hosts.size()); }
};

struct ClusterResult {
  std::optional<int> expected;
  std::vector<NodeResult> nodes;  ///< By rank, and then the absent ones. Their findings include those below.
  int nameless = 0;               ///< Nodes that are absent, and of which only the number is known.
  std::vector<checks::Drift> drifts;
  std::vector<Finding> findings;      ///< Those that no node could make alone.
  std::vector<Finding> all_findings;  ///< Those and the nodes' own, the worst first.

  bool passed() const;
  std::vector<std::string> hosts(bool passing) const;
};

/// A stand-in for a node that left no result which can be used.
NodeResult absent_node(const std::string& host, Code code, const std::string& message);

ClusterResult judge_cluster(std::vector<NodeResult> nodes, const Expectation& expected, const ClusterConfig& config);

NodeMarks mark_nodes(const ClusterResult& cluster);

}  // namespace rw::tool::smoke
