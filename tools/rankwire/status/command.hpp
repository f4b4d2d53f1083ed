#pragma once

#include "rankwire/report/exports.hpp"

namespace rw::tool::status {

struct StatusCommand {
  report::Exports exports;
  bool watch = false;
};

/// Gives the exit status.
int execute(const StatusCommand& command);

}  // namespace rw::tool::status
