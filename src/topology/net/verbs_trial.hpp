// Whether this process can really use its RDMA devices. Limits and device files do not settle that; trying does.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "topology/net/network.hpp"
#include "util/deadline.hpp"

namespace rw::topology::net {

/// Above the limits on locked memory that systemd (8 MiB) and many containers (64 MiB) set.
inline constexpr std::uint64_t kTrialBytes = std::uint64_t{72} << 20;

struct VerbsTrial {
  enum class Outcome : std::uint8_t { kNotTried, kRegistered, kNoLibrary, kCannotOpen, kCannotRegister, kHung };

  Outcome outcome = Outcome::kNotTried;
  std::string problem = {};

  void fields(auto& archive) { archive(outcome, problem); }
};

/// Opens each device that has an active port, and registers kTrialBytes with it. Nothing is sent. A device that cannot
/// be opened counts only if none can, since a container is often given some of those that sysfs shows.
VerbsTrial try_verbs(const std::vector<RdmaPort>& ports, Duration driver_timeout);

}  // namespace rw::topology::net
