#pragma once

#include <string>
#include <string_view>

#include "util/status.hpp"
#include "rankwire/smoke/verdicts/cluster_verdict.hpp"

namespace rw {

/// smoke/<host>.json
std::string node_json_report(const NodeResult& node);

/// The reverse.
Result<NodeResult> parse_node_json(std::string_view text);

/// smoke_report.json
std::string cluster_json_report(const ClusterResult& cluster);

}  // namespace rw
