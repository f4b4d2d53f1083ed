// The text of the files that smoke writes.
#pragma once

#include <string>
#include <string_view>

#include "rankwire/smoke/cluster_verdict.hpp"
#include "util/status.hpp"

namespace rw::tool::smoke {

/// smoke/<host>.json
std::string node_json_report(const NodeResult& node);

/// The reverse.
Result<NodeResult> parse_node_json(std::string_view text);

/// smoke_report.json
std::string cluster_json_report(const ClusterResult& cluster);

/// For --prometheus and --junit.
report::RunSummary run_summary(const ClusterResult& cluster);

/// The first failure, code first, since daemons keep only the start of it.
std::string verdict_line(const ClusterResult& cluster);

/// smoke_report.md. Scripts rely on Primus's headings and their order, so ours come after them. `node` has the
/// thresholds above which a GPU is listed.
std::string smoke_report(const ClusterResult& cluster, const SmokeConfig& node, const ClusterConfig& config);

}  // namespace rw::tool::smoke
