#include "rankwire/smoke/verdicts/port_checks.hpp"

#include "rankwire/model/units.hpp"

namespace rw::tool::smoke::verdicts {
namespace {

/// What `describe` says of each port, where it says anything.
std::string describe_ports(const std::vector<PortResult>& ports, auto describe) {
  std::vector<std::string> lines;
  for (const PortResult& each : ports) {
    if (const std::string text = describe(each); !text.empty())
      lines.push_back(topology::net::name_of(each.port) + " " + text);
  }
  return listed(lines, "; ");
}

std::string show_state(const PortResult& each) {
  return fmt::format("is {} ({})", each.port.state, each.physical_state);
}

CheckResult check_count(const std::vector<PortResult>& ports, const std::string& list, std::optional<int> expected) {
  const auto selected = std::ranges::count(ports, true, &PortResult::is_selected);
  const std::string detail = fmt::format("{} of {} selected", selected, count_of(ports.size(), "RDMA port"));
  const char* const remedy = "Compare ibv_devices with lspci, and check the cables and the list of ports.";
  if (expected && selected != expected) {
    return CheckResult::found(Code::kRdmaPortCount, fmt::format("{}, and {} expected", detail, *expected), remedy);
  }
  if (ports.empty()) return CheckResult::skipped("no RDMA device was found");
  if (selected == 0 && !list.empty() && !expected) {
    return CheckResult::found(Code::kRdmaPortCount, fmt::format("{} by '{}'", detail, list), remedy);
  }
  return CheckResult::passed(detail);
}

/// A port that nobody asked for may simply have no cable. If the other nodes have more, that shows as drift.
CheckResult check_states(const std::vector<PortResult>& ports, bool was_chosen) {
  const char* const remedy = "Check the cable and the switch's port and, for InfiniBand, the subnet manager.";
  const std::string down = describe_ports(
      ports, [](const PortResult& each) { return each.is_selected && !each.port.active() ? show_state(each) : ""; });
  if (!down.empty()) return CheckResult::found(Code::kRdmaPortDown, down, remedy);
  const std::string idle =
      describe_ports(ports, [](const PortResult& each) { return each.is_selected ? "" : show_state(each); });
  if (idle.empty() || was_chosen) return CheckResult::passed("every selected port is active");
  return {Outcome::kWarned, idle, Code::kRdmaPortDown, "If that is intended, name the others in --rdma-nic-allowlist."};
}

CheckResult check_gids(const std::vector<PortResult>& ports) {
  const std::string bare = describe_ports(ports, [](const PortResult& each) {
    if (!each.is_selected || !each.port.active()) return "";
    if (each.port.link_layer == "Ethernet") return each.roce_v2_gids == 0 ? "shows no RoCE v2 GID" : "";
    return each.gids == 0 ? "shows no GID" : "";
  });
  if (bare.empty()) return CheckResult::passed("every active port that is selected has a GID");
  return CheckResult::found(Code::kNoGid, bare,
                            "Give the port's interface an address, in the job's network namespace.");
}

/// The counters run from boot, so a count alone does not show that the link is bad now.
CheckResult check_errors(const std::vector<PortResult>& ports) {
  const auto is_unread = [](const PortResult& each) { return each.is_selected && !each.link_errors; };
  const std::string counts = describe_ports(ports, [](const PortResult& each) {
    return each.is_selected && each.link_errors > 0U ? "has counted " + count_of(*each.link_errors, "error") : "";
  });
  if (!counts.empty()) {
    return {Outcome::kPassed, counts, Code::kRdmaLinkErrors, "rankwire preflight shows whether they grow under load."};
  }
  return std::ranges::any_of(ports, is_unread) ? CheckResult::skipped("a port keeps no count of link errors")
                                               : CheckResult::passed("no selected port has counted an error");
}

}  // namespace

std::vector<PortResult> call_ports(const topology::HostFacts& host, const std::string& list) {
  const plan::NameFilter filter(list);
  const std::vector<topology::net::NetworkInterface>& interfaces = host.network.interfaces;
  std::vector<PortResult> ports;
  for (const topology::net::RdmaPort& port : host.network.rdma_ports) {
    const topology::net::RdmaDetails details = host.details_of(port);
    PortResult& result = ports.emplace_back(PortResult{port, details.physical_state});
    result.is_selected =
        list.empty() ? port.active() || details.physical_state == "LinkUp" : filter.allows(port.device, port.port);
    const auto interface = std::ranges::find(interfaces, port.interface, &topology::net::NetworkInterface::name);
    if (interface != interfaces.end()) result.mtu = interface->mtu;
    result.gids = static_cast<int>(details.gids.size());
    result.roce_v2_gids =
        static_cast<int>(std::ranges::count(details.gids, std::optional(true), &topology::net::GidSlot::is_roce_v2));
    result.link_errors = details.link_errors;
  }
  return ports;
}

CheckResults check_ports(const std::vector<PortResult>& ports, const std::string& list, std::optional<int> expected) {
  CheckResults check_results = {{"rdma-count", check_count(ports, list, expected)}};
  if (std::ranges::none_of(ports, &PortResult::is_selected)) return check_results;
  check_results.push_back({"rdma-states", check_states(ports, !list.empty() || expected)});
  check_results.push_back({"rdma-gids", check_gids(ports)});
  check_results.push_back({"rdma-errors", check_errors(ports)});
  return check_results;
}

}  // namespace rw::tool::smoke::verdicts
