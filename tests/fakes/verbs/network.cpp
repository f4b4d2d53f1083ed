// The linker sends the library's look at the network here. The fake's ports are not in sysfs.
#include "topology/net/network.hpp"
#include "fakes/verbs/fake_verbs.hpp"
#include "vendor/verbs.hpp"

rw::topology::net::NetworkFacts fake_network() asm("__wrap__ZN2rw8topology3net12live_networkEv");

rw::topology::net::NetworkFacts fake_network() {
  rw::topology::net::NetworkFacts network;
  for (int i = 0; i < rw::test::fake_verbs::kDevices; ++i) {
    rw::topology::net::RdmaPort port = {fmt::format("fake{}", i), 1, "ACTIVE", "InfiniBand"};
    const auto device = rw::vendor::VerbsDevice::open(port.device);
    for (const auto& entry : device->gids(1)) port.gids.push_back({entry.address});
    port.lid = device->port(1)->lid;
    network.rdma_ports.push_back(port);
  }
  return network;
}
