#pragma once

#include "topology/host.hpp"
#include "rankwire/snapshot/snapshot.hpp"

namespace rw {

/// With the network as sysfs shows it. A snapshot that is to be replayed needs live_network() in its place.
Snapshot snapshot_of(const HostFacts& host);

}  // namespace rw
