#include "rankwire/snapshot/live.hpp"

#include "topology/host_machine.hpp"

namespace rw::tool::snapshot {

Snapshot snapshot_of(const topology::HostFacts& host) {
  Snapshot facts = {topology::machine_of(host)};
  facts.visible = topology::visible_gpus(facts.machine, host.cuda_variables);
  facts.network = host.network;
  // The machine's first NICs are the RDMA ports, in their order.
  for (const topology::net::RdmaPort& port : host.network.rdma_ports) {
    const std::vector<topology::net::GidSlot> slots = host.details_of(port).gids;
    facts.gid_tables.push_back({facts.machine.nics[facts.gid_tables.size()].name, slots, !slots.empty()});
  }
  return facts;
}

}  // namespace rw::tool::snapshot
