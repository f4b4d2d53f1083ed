#pragma once

#include <string>

#include "rankwire/smoke/verdicts/cluster_verdict.hpp"

namespace rw::tool::smoke {

/// smoke_report.md. Scripts rely on Primus's headings and their order, so ours come after them. `node` has the
/// thresholds above which a GPU is listed.
std::string smoke_report(const verdicts::ClusterResult& cluster, const verdicts::SmokeConfig& node,
                         const verdicts::ClusterConfig& config);

}  // namespace rw::tool::smoke
