#pragma once

#include <string>
#include <vector>

namespace rw::tool::run {

struct RunCommand {
  int ranks = 0;
  std::vector<std::string> program;
};

/// Gives the exit status.
int execute(const RunCommand& command);

}  // namespace rw::tool::run
