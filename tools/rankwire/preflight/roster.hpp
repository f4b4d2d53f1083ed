// Who should be in a job, by the launcher's word, and how to meet them when the bootstrap address cannot be reached.
#pragma once

#include <string>
#include <vector>

#include "bootstrap/launcher.hpp"
#include "rankwire/devices/team.hpp"
#include "util/environment.hpp"

namespace rw::tool::preflight {

/// The host of each rank. Empty unless SLURM lists the hosts, and its list puts this rank where it is.
std::vector<std::string> expected_hosts(const Environment& environment, const bootstrap::Launch& launch);

struct Detour {
  devices::Team job;
  std::string cut_off;  ///< The host that could not reach rank 0's.
  std::string met_at;
};

/// A host that cannot reach the bootstrap address looks like one that never started. So after a bootstrap that lacked
/// just one host, all try again at a third, briefly. Empty if that does not apply, or the host is absent there too.
std::optional<Detour> meet_elsewhere(const Error& failure, const std::vector<std::string>& hosts,
                                     const bootstrap::Launch& launch, Duration timeout);

}  // namespace rw::tool::preflight
