// The two lists of hosts that a launch script reads after `smoke` or `preflight`.
#pragma once

#include <string>
#include <vector>

#include "base/status.hpp"

namespace rw {

inline constexpr const char* kPassingNodesFile = "passing_nodes.txt";
inline constexpr const char* kFailingNodesFile = "failing_nodes.txt";

/// Writes both files, even when empty, with one host a line, as SLURM names it: up to its first dot. A host that is in
/// both lists is written only as failing.
Status write_node_lists(const std::string& directory, const std::vector<std::string>& passing,
                        const std::vector<std::string>& failing);

/// Those of an earlier list of failing hosts that are not among `cleared`.
std::vector<std::string> still_failing(const std::vector<std::string>& earlier,
                                       const std::vector<std::string>& cleared);

/// Empty if there is no list.
std::vector<std::string> read_failing_nodes(const std::string& directory);

}  // namespace rw
