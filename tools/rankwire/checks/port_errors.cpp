#include "rankwire/checks/port_errors.hpp"

#include <fmt/ranges.h>

namespace rw::tool::checks {

PortCounters read_port_counters(const topology::system::SystemRoot& root, const topology::net::NetworkFacts& network) {
  PortCounters counters;
  const auto read = [&](const std::string& port, const std::string& directory, const char* counter) {
    if (const auto value = root.number(directory + counter)) counters[{port, counter}] = *value;
  };
  // Drops and retransmissions are left out: a full link causes those.
  for (const topology::net::NetworkInterface& interface : network.interfaces) {
    if (interface.loopback) continue;
    const std::string directory = "/sys/class/net/" + interface.name + "/";
    for (const char* counter : {"rx_errors", "tx_errors", "rx_crc_errors"})
      read(interface.name, directory + "statistics/", counter);
    // A virtual one loses its carrier whenever a container stops.
    if (!interface.driver.empty()) read(interface.name, directory, "carrier_down_count");
  }
  for (const topology::net::RdmaPort& port : network.rdma_ports) {
    const std::string directory = fmt::format("/sys/class/infiniband/{}/ports/{}/counters/", port.device, port.port);
    for (const char* counter : {"symbol_error", "port_rcv_errors", "link_downed", "link_error_recovery",
                                "local_link_integrity_errors", "excessive_buffer_overrun_errors"}) {
      read(fmt::format("{}:{}", port.device, port.port), directory, counter);
    }
  }
  return counters;
}

std::optional<Finding> find_port_errors(const std::string& host, const PortCounters& before,
                                        const PortCounters& after) {
  std::vector<std::string> rises;
  for (const auto& [name, count] : after) {
    const auto earlier = before.find(name);
    if (earlier != before.end() && count > earlier->second)
      rises.push_back(fmt::format("{} of {} by {}", name.second, name.first, count - earlier->second));
  }
  if (rises.empty()) return std::nullopt;
  return make_finding(Code::kPortErrors, {host},
                      fmt::format("error counters rose during the tests: {}", fmt::join(rises, ", ")),
                      "Clean or replace that port's cable and transceiver.");
}

}  // namespace rw::tool::checks
