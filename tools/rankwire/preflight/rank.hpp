#pragma once

#include "rankwire/preflight/command.hpp"
#include "rankwire/launch/role.hpp"
#include "rankwire/preflight/analysis/baseline.hpp"

namespace rw {

/// All that is settled before a rank waits for another.
struct PreflightSetup {
  const PreflightCommand& command;
  const PreflightConfig& config;
  const Role& role;
  const HostFacts& host;
  const std::vector<BaselineRate>& baseline;
  const Console& console;
};

/// One rank's part in a preflight run. Gives the job's exit status.
int run_preflight_rank(const PreflightSetup& setup);

std::string report_name(const PreflightCommand& command, std::size_t nodes);

Error invalid_config(const Status& cause);

}  // namespace rw
