// Finds the nodes that differ from the rest in something that should be the same on all.
#pragma once

#include <string>
#include <vector>

#include "plan/name_filter.hpp"
#include "rankwire/model/diagnosis.hpp"
#include "topology/host.hpp"

namespace rw::tool::checks {

/// A name such as "gpu_driver", or "nic_fw MT_0000000838" where each model of a device has a value of its own.
struct Trait {
  std::string name;
  std::string value;
};

/// What is unknown is left out. `ports` selects the RDMA ports that a job would use.
std::vector<Trait> fingerprint_of(const topology::HostFacts& host, const plan::NameFilter& ports);

struct Fingerprint {
  std::string host;
  std::vector<Trait> traits;
};

/// The hosts that share one unusual value.
struct Drift {
  std::string trait;
  std::string value;
  std::vector<std::string> hosts;
  std::string usual;
  std::vector<std::string> usual_hosts;
  /// It would break or slow a job, and these hosts are clearly the ones at fault: a majority has the usual value, or
  /// they have less of something than at least as many others.
  bool is_decisive = false;
  Section section = Section::kHost;

  /// Where as many hosts have the one value as the other, and neither is better, it names them all.
  Finding finding(Level level) const;
};

std::vector<Drift> find_drift(const std::vector<Fingerprint>& hosts);

}  // namespace rw::tool::checks
