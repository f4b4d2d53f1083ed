#pragma once

#include <optional>
#include <string>
#include <vector>

namespace rw::tool::topo {

struct TopoCommand {
  std::vector<std::string> files;  ///< None for this machine.
  bool json = false;
  bool probe = false;
  bool diff = false;
  std::optional<std::string> gpus;
  std::optional<int> pick;
  std::optional<std::string> svg;  ///< A path, as is the next. "-" is standard output.
  std::optional<std::string> save;
  bool redact = false;
  std::string redact_key;
};

/// Gives the exit status.
int execute(const TopoCommand& command);

}  // namespace rw::tool::topo
