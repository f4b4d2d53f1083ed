#include "topology/host_machine.hpp"

#include <algorithm>

#include "topology/machine.hpp"
#include "util/tribool.hpp"

namespace rw::topology {
namespace {

std::vector<system::PciPlace> read_pci_places(const system::SystemRoot& root, const HostFacts& host) {
  std::vector<system::PciPlace> places;
  const auto add = [&](const char* directory, const std::string& name) {
    if (auto place = system::read_pci_place(root, directory, name)) places.push_back(std::move(*place));
  };
  for (const system::PciGpu& gpu : host.machine.cards.value_or(std::vector<system::PciGpu>()))
    add("/sys/bus/pci/devices", gpu.bus_id);
  for (const net::RdmaPort& port : host.machine.network.rdma_ports) add("/sys/class/infiniband", port.device);
  for (const net::NetworkInterface& interface : host.machine.network.interfaces) add("/sys/class/net", interface.name);
  return places;
}

/// Nothing is known of a device that sysfs does not show, except where the host has only one NUMA node.
system::PciPlace place_of(const HostFacts& host, const std::string& name, std::optional<int> numa_node = {}) {
  const system::PciPlace* const found = host.machine.pci_place(name);
  system::PciPlace place = found != nullptr ? *found : system::PciPlace{name};
  if (!place.numa_node) place.numa_node = numa_node;
  if (!host.cpu) return place;
  for (const system::NumaNode& node : host.cpu->numa_nodes) {
    if (!place.numa_node && host.cpu->numa_nodes.size() == 1) place.numa_node = node.id;
    if (place.cpus.empty() && place.numa_node == node.id) place.cpus = node.cpus;
  }
  return place;
}

int switch_lanes(const gpus::NvmlGpu& gpu) {
  return static_cast<int>(std::ranges::count(gpu.lanes, true, &gpus::NvlinkLane::to_switch));
}

int lanes_towards(const gpus::NvmlGpu& from, const gpus::NvmlGpu& to) {
  return static_cast<int>(std::ranges::count(from.lanes, to.bus_id, &gpus::NvlinkLane::far_bus_id)) +
         switch_lanes(from);
}

MachineGpu from_nvml(const gpus::NvmlGpu& read) {
  MachineGpu gpu;
  gpu.name = read.name;
  gpu.uuid = read.uuid;
  gpu.bus_id = read.bus_id;
  gpu.placement.numa_node = read.numa_node;
  gpu.shares_host_memory = read.shares_host_memory;
  gpu.memory_bytes = read.memory_bytes;
  gpu.mig = read.mig;
  gpu.mig_instances = read.mig_instances;
  gpu.pcie_gbs = pcie_rate_gbs(read.pcie_generation.value_or(0), read.pcie_width.value_or(0));
  gpu.lane_gbs = read.lane_gbs;
  gpu.nvlink_lanes = static_cast<int>(read.lanes.size());
  gpu.switch_lanes = switch_lanes(read);
  gpu.lanes_down = read.lanes_down;
  gpu.fabric_problem = read.fabric_problem;
  return gpu;
}

DevicePath path_from_nvml(const gpus::GpuFacts& facts, int i, int j) {
  const gpus::NvmlGpu& a = facts.gpus[i];
  const gpus::NvmlGpu& b = facts.gpus[j];
  DevicePath path;
  path.pcie = a.pcie_path_to[j];
  path.nvlink = logical_and(a.nvlink_to[j], b.nvlink_to[i]);
  path.peer_access = logical_and(a.peer_access_to[j], b.peer_access_to[i]);
  const int lanes = std::min(lanes_towards(a, b), lanes_towards(b, a));
  if (path.nvlink == true && lanes > 0) path.nvlink_lanes = lanes;
  return path;
}

/// NVML tells nothing of a GPU that it cannot read. If that leaves one card on the bus unaccounted for, this is it.
std::string bus_id_left_over(const HostFacts& host, const gpus::NvmlSurvey& nvml) {
  std::vector<system::PciGpu> left = host.machine.cards.value_or(std::vector<system::PciGpu>());
  std::erase_if(left, [&](const system::PciGpu& gpu) {
    return gpu.driver != "nvidia" || std::ranges::count(nvml.facts.gpus, gpu.bus_id, &gpus::NvmlGpu::bus_id) > 0;
  });
  return left.size() == 1 && nvml.facts.unreadable.size() == 1 ? left.front().bus_id : "";
}

void add_nvml_gpus(Machine& machine, const gpus::GpuFacts& facts) {
  auto problem = facts.unreadable.begin();
  for (int index = 0; index < std::ssize(facts.gpus) + std::ssize(facts.unreadable); ++index) {
    const auto read = std::ranges::find(facts.gpus, index, &gpus::NvmlGpu::index);
    MachineGpu& gpu = machine.gpus.emplace_back(read != facts.gpus.end() ? from_nvml(*read) : MachineGpu());
    gpu.vendor = "NVIDIA";
    if (read != facts.gpus.end() || problem == facts.unreadable.end()) continue;
    gpu.state = std::ranges::count(facts.withheld, index) > 0 ? GpuState::kWithheld : GpuState::kLost;
    gpu.problem = *problem++;
  }
  for (int i = 0; i < std::ssize(facts.gpus); ++i) {
    for (int j = 0; j < i; ++j) machine.set_path(facts.gpus[i].index, facts.gpus[j].index, path_from_nvml(facts, i, j));
  }
}

/// NVML gives the card's greatest width, even in a slot that has fewer lanes.
void fit_to_slot(MachineGpu& gpu, const system::SystemRoot& root) {
  gpus::PcieLink& link = gpu.health->link;
  link.max_width = system::fit_to_slot(root, gpu.bus_id, link.width, link.max_width);
  gpu.pcie_gbs = pcie_rate_gbs(link.max_generation.value_or(0), link.max_width.value_or(0));
}

void add_nvidia_gpus(Machine& machine, const HostFacts& host, const system::SystemRoot& root,
                     const gpus::NvmlSurvey& nvml) {
  add_nvml_gpus(machine, nvml.facts);
  for (std::size_t i = 0; i < nvml.health.size(); ++i) machine.gpus[nvml.facts.gpus[i].index].health = nvml.health[i];
  for (MachineGpu& gpu : machine.gpus) {
    if (gpu.state != GpuState::kPresent) gpu.bus_id = bus_id_left_over(host, nvml);
    if (gpu.health && gpu.health->link.max_width) fit_to_slot(gpu, root);
    if (gpu.shares_host_memory == true) gpu.memory_bytes = host.memory.total_bytes;
  }
}

const gpus::KfdLink* link_between(const gpus::KfdGpu& from, const gpus::KfdGpu& to) {
  const auto link = std::ranges::find(from.links, to.node, &gpus::KfdLink::to_node);
  return link != from.links.end() ? &*link : nullptr;
}

DevicePath path_from_kfd(const gpus::KfdGpu& a, const gpus::KfdGpu& b) {
  const gpus::KfdLink* const there = link_between(a, b);
  const gpus::KfdLink* const back = link_between(b, a);
  DevicePath path;
  path.xgmi = there != nullptr && back != nullptr && there->is_xgmi && back->is_xgmi;
  if (there != nullptr && back != nullptr) path.peer_access = true;  // Older kernels do not list peers over PCIe.
  if (path.xgmi == true) path.xgmi_gbs = std::min(there->gbs, back->gbs);
  return path;
}

MachineGpu from_kfd(const AmdSurvey& amd, int index) {
  const gpus::KfdGpu& read = amd.gpus[index];
  MachineGpu gpu;
  gpu.vendor = "AMD";
  gpu.name = gpu.architecture = read.architecture;
  gpu.uuid = read.uuid;
  gpu.bus_id = read.bus_id;
  gpu.memory_bytes = read.memory_bytes;
  gpu.rocm_index = index;
  gpu.kfd_id = read.id;
  gpu.xgmi_links = static_cast<int>(std::ranges::count(read.links, true, &gpus::KfdLink::is_xgmi));
  if (index >= std::ssize(amd.health)) return gpu;
  gpu.health = amd.health[index];
  gpu.pcie_gbs = pcie_rate_gbs(gpu.health->link.max_generation.value_or(0), gpu.health->link.max_width.value_or(0));
  return gpu;
}

void add_kfd_gpus(Machine& machine, const HostFacts& host, const AmdSurvey& amd) {
  machine.uses_rocm = true;
  machine.driver = amd.problem.empty() ? gpus::DriverState::kAnswered : gpus::DriverState::kHung;
  machine.driver_problem = amd.problem;
  machine.driver_version = "of Linux " + host.kernel;  // Only one that was built apart has a version.
  for (int index = 0; index < std::ssize(amd.gpus); ++index) machine.gpus.push_back(from_kfd(amd, index));
  for (const system::PciGpu& card : host.machine.cards.value_or(std::vector<system::PciGpu>())) {
    if (card.driver != "amdgpu") continue;
    if (!card.driver_version.empty()) machine.driver_version = card.driver_version;
    if (std::ranges::count(machine.gpus, card.bus_id, &MachineGpu::bus_id) == 0) {
      MachineGpu& gpu = machine.gpus.emplace_back();
      gpu.state = GpuState::kWithheld;
      gpu.problem = "KFD does not show a GPU to this process";
      gpu.vendor = card.vendor;
      gpu.bus_id = card.bus_id;
    }
    for (MachineGpu& gpu : machine.gpus) {
      if (gpu.bus_id == card.bus_id) gpu.name = card.model;
    }
  }
  std::ranges::stable_sort(machine.gpus, {}, &MachineGpu::bus_id);
  for (const auto& [a, b] : pairs_of(machine.every_gpu())) {
    const std::optional<int> first = machine.gpus[a].rocm_index;
    const std::optional<int> second = machine.gpus[b].rocm_index;
    DevicePath path = first && second ? path_from_kfd(amd.gpus[*first], amd.gpus[*second]) : DevicePath();
    path.nvlink = false;
    machine.set_path(a, b, path);
  }
}

/// Beside NVIDIA's cards, what KFD lists is usually the processor's own graphics.
bool uses_rocm(const HostFacts& host, const gpus::NvmlSurvey& nvml, const AmdSurvey& amd) {
  const bool has_nvidia =
      !nvml.facts.gpus.empty() || !nvml.facts.unreadable.empty() ||
      (host.machine.cards && std::ranges::count(*host.machine.cards, "NVIDIA", &system::PciGpu::vendor) > 0);
  return !amd.gpus.empty() && !has_nvidia;
}

void add_pci_gpus(Machine& machine, const std::vector<system::PciGpu>& found) {
  for (const system::PciGpu& read : found) {
    MachineGpu& gpu = machine.gpus.emplace_back();
    gpu.vendor = read.vendor;
    gpu.name = read.model;
    gpu.uuid = read.uuid;
    gpu.bus_id = read.bus_id;
  }
}

void complete_cards(std::vector<system::PciGpu>& cards, const Machine& machine, const AmdSurvey& amd) {
  for (system::PciGpu& card : cards) {
    const auto gpu = std::ranges::find(machine.gpus, card.bus_id, &MachineGpu::bus_id);
    card.shares_host_memory = gpu != machine.gpus.end() && gpu->shares_host_memory == true;
    if (gpu != machine.gpus.end() && gpu->health && !machine.uses_rocm) {
      if (card.driver.empty()) card.driver = "nvidia";  // A sandbox's sysfs may not show it, and NVML has answered.
      // The driver knows of a link that is narrower by design.
      if (const std::optional<std::uint64_t> width = gpu->health->link.max_width)
        card.max_link_width = std::min(card.max_link_width, width);
    }
    const auto health = std::ranges::find(amd.health, card.bus_id, &gpus::GpuHealth::bus_id);
    if (health == amd.health.end()) continue;
    card.has_inner_link = true;
    card.slot_width = health->link.width;
    card.max_slot_width = health->link.max_width;
  }
}

/// Gives the place of each NIC that it adds.
std::vector<system::PciPlace> add_nics(Machine& machine, const HostFacts& host) {
  std::vector<system::PciPlace> places;
  const auto add = [&](const system::PciPlace& place) -> MachineNic& {
    places.push_back(place);
    MachineNic& nic = machine.nics.emplace_back();
    nic.name = place.name;
    nic.bus_id = place.chain.empty() ? "" : place.bus_id();
    nic.placement = {place.numa_node, place.cpus};
    return nic;
  };
  const std::vector<net::RdmaPort>& ports = host.machine.network.rdma_ports;
  for (const net::RdmaPort& port : ports) {
    MachineNic& nic = add(place_of(host, port.device));
    if (std::ranges::count(ports, port.device, &net::RdmaPort::device) > 1) nic.name += fmt::format(":{}", port.port);
    nic.interface = port.interface;
    nic.kind = port.link_layer == "Ethernet" ? "RoCE" : port.link_layer;
    if (!port.state.empty()) nic.up = port.active();
    nic.rate_gbps = port.rate_gbps;
  }
  const std::vector<MachineNic> rdma = machine.nics;
  for (const net::NetworkInterface& interface : host.machine.network.interfaces) {
    const system::PciPlace place = place_of(host, interface.name);
    if (place.chain.empty() || std::ranges::count(rdma, place.bus_id(), &MachineNic::bus_id) > 0) continue;
    MachineNic& nic = add(place);
    nic.interface = interface.name;
    nic.kind = "Ethernet";
    if (!interface.state.empty() && interface.state != "unknown") nic.up = interface.state == "up";
    if (interface.speed_mbps) nic.rate_gbps = static_cast<double>(*interface.speed_mbps) / 1e3;
  }
  return places;
}

/// Fills in the PCIe paths that the driver has not given.
void add_pcie_paths(Machine& machine, const std::vector<system::PciPlace>& places) {
  for (int a = 0; a < std::ssize(places); ++a) {
    for (int b = 0; b < a; ++b) {
      DevicePath path = machine.path(a, b);
      if (path.pcie || places[a].chain.empty() || places[b].chain.empty()) continue;
      path.pcie = system::path_between(places[a], places[b]);
      machine.set_path(a, b, path);
    }
  }
}

}  // namespace

Machine machine_of(const gpus::GpuFacts& facts) {
  Machine machine;
  add_nvml_gpus(machine, facts);
  return machine;
}

Machine live_network_machine() {
  HostFacts host;
  host.machine.network = net::live_network();
  host.machine.pci_places = read_pci_places(system::SystemRoot(), host);
  add_nics(host.machine, host);
  host.machine.pci_places.clear();
  return std::move(host.machine);
}

void fill_machine(HostFacts& host, const system::SystemRoot& root, const gpus::NvmlSurvey& nvml, const AmdSurvey& amd) {
  Machine& machine = host.machine;
  Machine read = std::exchange(machine, {});
  machine.cards = std::move(read.cards);
  machine.network = std::move(read.network);
  machine.pci_places = read_pci_places(root, host);
  machine.host = host.name;
  machine.driver = nvml.state;
  machine.driver_version = nvml.facts.driver_version;
  machine.driver_problem = nvml.problem;
  if (host.cpu) machine.numa_nodes = host.cpu->numa_nodes;

  if (uses_rocm(host, nvml, amd)) {
    add_kfd_gpus(machine, host, amd);
  } else {
    add_nvidia_gpus(machine, host, root, nvml);
  }
  if (machine.gpus.empty() && host.machine.cards) add_pci_gpus(machine, *host.machine.cards);
  // A driver that hangs is a sign of GPUs, even where the bus shows none.
  machine.lists_every_gpu =
      machine.driver == gpus::DriverState::kAnswered ||
      (host.machine.cards && (machine.driver != gpus::DriverState::kHung || !machine.gpus.empty()));
  if (machine.driver == gpus::DriverState::kAnswered && nvml.facts.gpus.empty() && nvml.facts.unreadable.empty()) {
    for (MachineGpu& gpu : machine.gpus) {
      if (gpu.vendor != "NVIDIA") continue;
      gpu.state = GpuState::kWithheld;
      gpu.problem = fmt::format("NVML does not list {}", gpu.bus_id);
    }
  }

  std::vector<system::PciPlace> places;
  for (MachineGpu& gpu : machine.gpus) {
    places.push_back(place_of(host, gpu.bus_id, gpu.placement.numa_node));
    gpu.placement = {places.back().numa_node, places.back().cpus};
  }
  for (system::PciPlace& place : add_nics(machine, host)) places.push_back(std::move(place));
  add_pcie_paths(machine, places);
  if (host.machine.cards) complete_cards(*host.machine.cards, machine, amd);
}

}  // namespace rw::topology
