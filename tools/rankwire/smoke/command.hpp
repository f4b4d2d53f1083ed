#pragma once

#include <optional>
#include <string>

#include "rankwire/smoke/verdicts/config.hpp"

namespace rw::tool::smoke {

struct SmokeCommand {
  enum class Part : std::uint8_t { kBoth, kRun, kAggregate };

  Part part = Part::kBoth;
  verdicts::SmokeConfig node;
  verdicts::ClusterConfig cluster;
  std::string dump_path = "output/preflight";
  std::optional<std::string> run_id;
  bool keep_old_results = false;
  std::optional<int> expected_nodes;
  std::optional<std::string> expected_nodelist_file;
  double wait_seconds = 60;
  bool primus_compatible = false;
};

/// Gives the exit status.
int execute(const SmokeCommand& command);

}  // namespace rw::tool::smoke
