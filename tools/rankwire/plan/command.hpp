#pragma once

#include <optional>
#include <string>
#include <vector>

namespace rw::tool::plan_command {

struct PlanCommand {
  std::vector<std::string> snapshots;
  bool json = false;
  std::optional<int> ranks_per_node;
  std::vector<std::string> arguments;
};

/// Gives the exit status.
int execute(const PlanCommand& command);

}  // namespace rw::tool::plan_command
