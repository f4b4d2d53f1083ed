#pragma once

#include <string>
#include <string_view>

#include "rankwire/smoke/verdicts/cluster_verdict.hpp"
#include "util/status.hpp"

namespace rw::tool::smoke {

/// smoke/<host>.json
std::string node_json_report(const verdicts::NodeResult& node);

/// The reverse.
Result<verdicts::NodeResult> parse_node_json(std::string_view text);

/// smoke_report.json
std::string cluster_json_report(const verdicts::ClusterResult& cluster);

}  // namespace rw::tool::smoke
