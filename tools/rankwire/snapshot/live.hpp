#pragma once

#include "rankwire/snapshot/snapshot.hpp"
#include "topology/host.hpp"

namespace rw::tool::snapshot {

/// With the network as sysfs shows it. A snapshot that is to be replayed needs live_network() in its place.
Snapshot snapshot_of(const topology::HostFacts& host);

}  // namespace rw::tool::snapshot
