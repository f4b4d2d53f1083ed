// A snapshot's keys. One description of each type serves writing, reading and comparing, so they cannot drift apart.
#pragma once

#include <array>
#include <string_view>

#include "rankwire/snapshot/snapshot.hpp"

namespace rw::tool::snapshot {

struct StoredPath {
  int a = 0;
  int b = 0;
  topology::DevicePath path = {};
};

constexpr std::array<std::string_view, 3> names_of(topology::GpuState) { return {"present", "withheld", "lost"}; }
constexpr std::array<std::string_view, 4> names_of(topology::gpus::DriverState) {
  return {"unknown", "ok", "unavailable", "hung"};
}
constexpr std::array<std::string_view, 5> names_of(topology::system::PciePath) {
  return {"PIX", "PXB", "PHB", "NODE", "SYS"};
}

void describe(auto& key, topology::system::NumaNode& node) {
  key("id", node.id)("cpus", node.cpus)("memory_bytes", node.memory_bytes);
}

void describe(auto& key, topology::gpus::MigInstance& instance) {
  key("uuid", instance.uuid)("name", instance.name);
  key("gpu_instance", instance.gpu_instance)("compute_instance", instance.compute_instance);
}

void describe(auto& key, topology::MachineGpu& gpu) {
  key("state", gpu.state)("problem", gpu.problem)("vendor", gpu.vendor)("name", gpu.name)("uuid", gpu.uuid);
  key("bus_id", gpu.bus_id)("numa_node", gpu.placement.numa_node)("cpus", gpu.placement.cpus);
  key("memory_bytes", gpu.memory_bytes)("shares_host_memory", gpu.shares_host_memory);
  key("mig", gpu.mig)("mig_instances", gpu.mig_instances);
  key("pcie_gbs", gpu.pcie_gbs)("lane_gbs", gpu.lane_gbs)("nvswitch_lanes", gpu.switch_lanes);
  key("architecture", gpu.architecture)("rocm_index", gpu.rocm_index)("xgmi_links", gpu.xgmi_links);
}

void describe(auto& key, topology::net::GidSlot& slot) {
  key("index", slot.index)("address", slot.address)("roce_v2", slot.is_roce_v2);
}

void describe(auto& key, topology::net::GidTable& table) {
  key("nic", table.nic)("slots", table.slots)("whole", table.is_whole);
}

void describe(auto& key, topology::MachineNic& nic) {
  key("name", nic.name)("interface", nic.interface)("bus_id", nic.bus_id)("kind", nic.kind)("up", nic.up);
  key("nominal_gbps", nic.rate_gbps)("numa_node", nic.placement.numa_node)("cpus", nic.placement.cpus);
}

void describe(auto& key, topology::DevicePath& path) {
  key("pcie", path.pcie)("peer_access", path.peer_access);
  key("nvlink", path.nvlink)("nvlink_lanes", path.nvlink_lanes)("xgmi", path.xgmi)("xgmi_gbs", path.xgmi_gbs);
}

void describe(auto& key, StoredPath& stored) { describe(key("a", stored.a)("b", stored.b), stored.path); }

void describe(auto& key, topology::net::InterfaceAddress& address) {
  key("ip", address.ip)("prefix_length", address.prefix_length);
}

void describe(auto& key, topology::net::NetworkInterface& interface) {
  key("name", interface.name)("state", interface.state)("driver", interface.driver)("loopback", interface.loopback);
  key("speed_mbps", interface.speed_mbps)("mtu", interface.mtu);
  key("addresses", interface.addresses)("has_gateway", interface.has_gateway);
}

void describe(auto& key, topology::net::Gid& gid) { key("address", gid.address)("interface", gid.interface); }

void describe(auto& key, topology::net::RdmaPort& port) {
  key("device", port.device)("port", port.port)("state", port.state)("link_layer", port.link_layer);
  key("firmware", port.firmware)("interface", port.interface)("nominal_gbps", port.rate_gbps);
  key("gids", port.gids)("lid", port.lid)("mtu", port.mtu)("trouble", port.trouble);
}

void describe(auto& key, topology::VisibleGpus& visible) {
  key("gpus", visible.gpus)("order_known", visible.order_known)("doubt", visible.doubt)("mistake", visible.mistake);
}

void describe(auto& key, Snapshot& snapshot) {
  topology::Machine& machine = snapshot.machine;
  key("host", machine.host)("redacted", snapshot.is_redacted)("uses_rocm", machine.uses_rocm);
  key("redaction_batch", snapshot.redaction_batch);
  key("driver", machine.driver)("driver_version", machine.driver_version)("driver_problem", machine.driver_problem);
  key("numa_nodes", machine.numa_nodes)("gpus", machine.gpus)("lists_every_gpu", machine.lists_every_gpu);
  key("nics", machine.nics)("lists_every_nic", machine.lists_every_nic);
  key("gid_tables", snapshot.gid_tables)("visible", snapshot.visible);
  key("gaps", snapshot.origin.gaps)("notes", snapshot.origin.notes)("gpu_numbers", snapshot.origin.gpu_numbers);
  key("interfaces", snapshot.network.interfaces)("rdma_ports", snapshot.network.rdma_ports);
}

}  // namespace rw::tool::snapshot
