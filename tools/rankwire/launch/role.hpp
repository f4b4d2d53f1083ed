// preflight, plan and bench are either one rank of a job, or the process that starts the ranks by running itself again.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bootstrap/launcher.hpp"
#include "rankwire/launch/console.hpp"
#include "topology/host.hpp"
#include "util/settings.hpp"

namespace rw::tool::launch {

struct Role {
  Settings settings;
  std::optional<bootstrap::Launch> launch;  ///< Empty: this process starts the ranks.
  std::optional<bootstrap::Launch> nodes;   ///< Set if it does so as one of several nodes, which this counts.
  std::optional<int> local_ranks;           ///< Empty if the launcher does not say.

  /// One, if the launcher does not say how many ranks a host has.
  int node_count() const { return (job_size() - 1) / local_ranks.value_or(job_size()) + 1; }
  int job_size() const { return launch ? launch->size : *local_ranks * (nodes ? nodes->size : 1); }
};

/// Makes --device the setting of this process, and of the ranks that it starts.
void export_device(const std::optional<std::string>& device);

/// Also refuses a bad setting, so that it is reported once and before any rank starts.
Result<Role> choose_role(const Environment& environment, const topology::HostFacts& host,
                         std::optional<int> ranks_per_node);

/// Runs this program, with the same arguments, as each of this node's ranks. Gives the job's exit status.
int start_own_ranks(const Role& role, const std::vector<std::string>& arguments, const Console& console);

}  // namespace rw::tool::launch
