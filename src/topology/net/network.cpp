#include "topology/net/network.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <memory>
#include <span>

#include "topology/system/pci_gpus.hpp"

namespace rw::topology::net {
namespace {

std::span<const unsigned char> address_bytes(const sockaddr* address, int family) {
  if (family == AF_INET6) return reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr.s6_addr;
  return {reinterpret_cast<const unsigned char*>(&reinterpret_cast<const sockaddr_in*>(address)->sin_addr), 4};
}

NetworkInterface read_interface(const system::SystemRoot& root, const std::string& name) {
  const std::string path = "/sys/class/net/" + name;
  NetworkInterface interface = {name};
  interface.state = root.text(path + "/operstate");
  interface.driver = root.link_name(path + "/device/driver");
  interface.loopback = (root.number(path + "/flags").value_or(0) & IFF_LOOPBACK) != 0;
  interface.mtu = root.number(path + "/mtu");
  const bool has_wire = !interface.driver.empty() || root.exists(path + "/bonding") ||
                        system::value_after(root.text(path + "/uevent"), "DEVTYPE=") == "vlan";
  if (has_wire) interface.speed_mbps = root.number(path + "/speed");
  const auto is_upper = [](const std::string& entry) { return entry.starts_with("upper_"); };
  if (std::ranges::any_of(root.list(path), is_upper)) interface.is_member = true;
  return interface;
}

RdmaPort read_port(const system::SystemRoot& root, const std::string& device, const std::string& number) {
  const std::string device_path = "/sys/class/infiniband/" + device;
  const std::string path = device_path + "/ports/" + number;
  RdmaPort port = {device, static_cast<int>(system::leading_number(number).value_or(0))};
  const std::string state = root.text(path + "/state");  // "4: ACTIVE"
  port.state = state.substr(state.find(' ') + 1);
  port.link_layer = root.text(path + "/link_layer");
  port.firmware = root.text(device_path + "/fw_ver");
  port.interface = root.text(path + "/gid_attrs/ndevs/0");
  if (port.is_infiniband() && !root.exists("/sys/class/net/" + port.interface)) port.interface.clear();
  const double rate = std::strtod(root.text(path + "/rate").c_str(), nullptr);  // "200 Gb/sec (4X HDR)"
  if (rate > 0) port.rate_gbps = rate;
  port.link_downs = root.number(path + "/counters/link_downed");
  if (!port.interface.empty() && root.exists("/sys/class/net/" + port.interface + "/device"))
    port.link_downs =
        std::max(port.link_downs, root.number("/sys/class/net/" + port.interface + "/carrier_down_count"));

  if (const std::string id = root.link_name(device_path + "/device"); id.find(':') != std::string::npos)
    port.bus_id = id;
  port.pcie_width = system::read_link_width(root, device_path + "/device/current_link_width");
  const double gts = std::strtod(root.text(device_path + "/device/current_link_speed").c_str(), nullptr);
  if (gts > 0) port.pcie_gts = gts;
  return port;
}

/// An HGX B200 or B300 manages its NVSwitches through the functions of one adapter, some of which say so in their VPD.
void find_nvswitch_ports(const system::SystemRoot& root, std::vector<RdmaPort>& ports) {
  const auto slot_of = [](const RdmaPort& port) {
    return port.bus_id.empty() ? port.device : port.bus_id.substr(0, port.bus_id.rfind('.'));
  };
  for (const RdmaPort& port : ports) {
    // Reading a VPD is slow, so faster ports are taken to be the fabric's.
    if (!port.is_infiniband() || port.rate_gbps > 100 || port.manages_nvswitch) continue;
    if (root.text("/sys/class/infiniband/" + port.device + "/device/vpd").find("SMDL=SW_MNG") == std::string::npos)
      continue;
    for (RdmaPort& sibling : ports) {
      if (slot_of(sibling) == slot_of(port)) sibling.manages_nvswitch = true;
    }
  }
}

}  // namespace

AddressTable live_addresses() {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, ::freeifaddrs);

  AddressTable table;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || entry->ifa_netmask == nullptr) continue;
    const int family = entry->ifa_addr->sa_family;
    if (family != AF_INET && family != AF_INET6) continue;
    char ip[INET6_ADDRSTRLEN] = {};
    ::inet_ntop(family, address_bytes(entry->ifa_addr, family).data(), ip, sizeof ip);
    int prefix_length = 0;
    for (const unsigned char byte : address_bytes(entry->ifa_netmask, family)) prefix_length += std::popcount(byte);
    const std::string label = entry->ifa_name;  // An alias such as "eth0:1" is one more address of eth0.
    table[label.substr(0, label.find(':'))].push_back({ip, prefix_length});
  }
  return table;
}

NetworkFacts read_network(const system::SystemRoot& root, const AddressTable& addresses) {
  // A container may hide sysfs or show its host's, so an interface counts if either source knows it.
  AddressTable known = addresses;
  for (const std::string& name : root.list("/sys/class/net")) {
    if (root.exists("/sys/class/net/" + name + "/mtu")) known.try_emplace(name);  // Not so for "bonding_masters".
  }

  NetworkFacts facts;
  for (auto& [name, own_addresses] : known) {
    facts.interfaces.push_back(read_interface(root, name));
    facts.interfaces.back().addresses = std::move(own_addresses);
  }
  for (const std::string& device : root.list("/sys/class/infiniband")) {
    for (const std::string& port : root.list("/sys/class/infiniband/" + device + "/ports")) {
      facts.rdma_ports.push_back(read_port(root, device, port));
    }
  }
  find_nvswitch_ports(root, facts.rdma_ports);
  return facts;
}

}  // namespace rw::topology::net
