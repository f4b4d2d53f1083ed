#pragma once

#include "rankwire/launch/role.hpp"
#include "rankwire/preflight/analysis/baseline.hpp"
#include "rankwire/preflight/command.hpp"

namespace rw::tool::preflight {

/// All that is settled before a rank waits for another.
struct PreflightSetup {
  const PreflightCommand& command;
  const perf::PreflightConfig& config;
  const launch::Role& role;
  const topology::HostFacts& host;
  const std::vector<analysis::BaselineRate>& baseline;
  const launch::Console& console;
};

/// One rank's part in a preflight run. Gives the job's exit status.
int run_preflight_rank(const PreflightSetup& setup);

std::string report_name(const PreflightCommand& command, std::size_t nodes);

Error invalid_config(const Status& cause);

}  // namespace rw::tool::preflight
