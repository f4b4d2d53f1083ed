#pragma once

#include "topology/net/network.hpp"

namespace rw::topology::net {

/// The network as this process can use it: read_network(), corrected and completed by the kernel and libibverbs.
NetworkFacts live_network();

}  // namespace rw::topology::net
