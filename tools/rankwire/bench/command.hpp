#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rankwire/bench/flags.hpp"

namespace rw::tool::bench {

struct BenchCommand {
  BenchFlags flags;
  std::optional<std::string> device;
  std::optional<int> ranks_per_node;
  std::vector<std::string> arguments;  ///< The whole command line, for the ranks that this process may start.
};

/// Gives the exit status.
int execute(const BenchCommand& command);

}  // namespace rw::tool::bench
