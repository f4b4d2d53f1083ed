// The rules about a host's RDMA ports, and the settings that steer NCCL to them.

#include <algorithm>
#include <set>

#include "plan/name_filter.hpp"
#include "rankwire/checks/checks.hpp"
#include "rankwire/checks/port_review.hpp"
#include "rankwire/model/units.hpp"
#include "util/text.hpp"

namespace rw::tool::checks {
namespace {

using topology::net::GidSlot, topology::net::VerbsTrial;

std::vector<std::string> names_of(const std::vector<RdmaPort>& ports) {
  return mapped(ports, [](const RdmaPort& port) { return name_of(port); });
}

std::vector<RdmaPort> active_ports(const Node& node) {
  return filtered(node.host.machine.network.rdma_ports,
                  [](const RdmaPort& port) { return port.active() && port.manages_nvswitch != true; });
}

CheckResult check_ports(const Node& node) {
  const std::size_t ports = std::ranges::count_if(node.host.machine.network.rdma_ports,
                                                  [](const RdmaPort& port) { return port.manages_nvswitch != true; });
  if (ports == 0) return CheckResult::skipped("no RDMA device was found");
  // An uncabled second port is common, so only a host with none that works gets a warning.
  const std::size_t active = active_ports(node).size();
  const std::string detail = fmt::format("{} of {} active", active, count_of(ports, "RDMA port"));
  if (active > 0) return CheckResult::passed(detail);
  return CheckResult::found(Code::kRdmaDown, detail,
                            "Check the cables and, for InfiniBand, that a subnet manager is running.");
}

CheckResult check_verbs(const Node& node) {
  const VerbsTrial& trial = node.host.verbs;
  const auto falls_back = [&] { return "the host has RDMA ports, but a job would fall back to TCP: " + trial.problem; };
  switch (trial.outcome) {
    case VerbsTrial::Outcome::kRegistered:
      return CheckResult::passed(
          fmt::format("{} was registered with each device that opens", show_bytes(topology::net::kTrialBytes)));
    case VerbsTrial::Outcome::kNoLibrary:
      return CheckResult::found(Code::kNoLibibverbs, falls_back(),
                                "Install libibverbs1 and ibverbs-providers, or rdma-core, in the job's image.");
    case VerbsTrial::Outcome::kCannotOpen:
      return CheckResult::found(
          Code::kRdmaUnusable, falls_back(),
          "Install ibverbs-providers, and give a container the devices: --device /dev/infiniband.");
    case VerbsTrial::Outcome::kCannotRegister:
      return CheckResult::found(
          Code::kRegistrationFailed, trial.problem,
          "Raise the limit on locked memory where the ranks start: docker run --ulimit memlock=-1, "
          "or LimitMEMLOCK=infinity for slurmd and srun --propagate=NONE.");
    case VerbsTrial::Outcome::kHung:
      return CheckResult::found(Code::kDriverHung, trial.problem,
                                "Look for the adapter's errors in dmesg, and reboot.");
    default: return CheckResult::skipped("no RDMA port was tried");
  }
}

std::vector<RdmaPort> fabric_ports(const std::vector<RdmaPort>& active) {
  return filtered(active, [gbps = fabric_gbps(active)](const RdmaPort& port) { return port.rate_gbps == gbps; });
}

/// Names are prefixes, so mlx5_1 also selects mlx5_10.
std::set<std::string> selected_by_accident(const plan::NameFilter& filter, const std::vector<RdmaPort>& active) {
  const std::vector<plan::NameFilter::Entry> entries = filter.wanted();
  const auto is_whole_name = [&](const plan::NameFilter::Entry& entry) {
    return has(active, entry.name, &RdmaPort::device);
  };
  std::set<std::string> devices;
  if (entries.empty() || !std::ranges::all_of(entries, is_whole_name)) return devices;
  for (const RdmaPort& port : active) {
    const bool is_named = has(entries, port.device, &plan::NameFilter::Entry::name);
    if (!is_named && filter.allows(port.device, port.port)) devices.insert(port.device);
  }
  return devices;
}

CheckResult check_adapter_list(const Node& node) {
  const std::string list = node.variable("NCCL_IB_HCA");
  if (list.empty()) return CheckResult::skipped("NCCL_IB_HCA is not set");
  const plan::NameFilter filter(list);
  const std::vector<RdmaPort> active = active_ports(node);
  const auto mistake = [&](const std::string& problem) {
    return CheckResult::found(Code::kBadIbHca, fmt::format("NCCL_IB_HCA={} {}", shell_word(list), problem),
                              active.empty() ? "Unset it, or give the job its RDMA devices."
                                             : "Write = and then whole names, from: " +
                                                   shell_word(listed(names_of(fabric_ports(active)), ",")));
  };
  if (node.ports_for_nccl().empty()) return mistake("selects no active RDMA port");
  for (const plan::NameFilter::Entry& entry : filter.wanted()) {
    if (entry.text.starts_with('='))
      return mistake(fmt::format("has '{}', and NCCL takes = only at the start", entry.text));
    const auto matches = [&](const RdmaPort& port) {
      return port.active() && filter.matches(entry, port.device, port.port);
    };
    if (std::ranges::none_of(node.host.machine.network.rdma_ports, matches))
      return mistake(fmt::format("names '{}', which is no active port", entry.text));
  }
  if (const auto extra = selected_by_accident(filter, active); !extra.empty()) {
    return mistake(fmt::format("also selects {}, because names are prefixes", listed(extra)));
  }
  return CheckResult::passed(
      fmt::format("NCCL_IB_HCA={} selects {}", shell_word(list), listed(names_of(node.ports_for_nccl()))));
}

CheckResult check_enabled(const Node& node, bool has_other_nodes) {
  if (!has_other_nodes || active_ports(node).empty())
    return CheckResult::skipped("it takes two hosts, and an RDMA port");
  const std::string value = node.variable("NCCL_IB_DISABLE");
  if (value.empty() || value == "0") return CheckResult::passed("NCCL may use RDMA");
  if (!parse_number<int>(value)) {
    return CheckResult::found(Code::kRdmaDisabled, fmt::format("NCCL_IB_DISABLE is '{}', and must be 0 or 1", value),
                              "Unset it.");
  }
  return CheckResult::found(Code::kRdmaDisabled,
                            fmt::format("NCCL_IB_DISABLE={} keeps NCCL off the active RDMA ports", value),
                            "Unset it, unless TCP is intended.");
}

/// Empty if the slot will do. A link-local address does only where the port has no other.
std::string fault_of_slot(const std::vector<GidSlot>& gids, int index) {
  const auto is_good = [](const GidSlot& slot) { return slot.is_roce_v2 == true && !slot.is_link_local(); };
  const auto pinned = std::ranges::find(gids, index, &GidSlot::index);
  const auto good = std::ranges::find_if(gids, is_good);
  const std::string better = good == gids.end() ? "" : fmt::format(" ({} is at {})", good->address, good->index);
  if (pinned == gids.end()) return "is empty" + better;
  if (better.empty()) return "";
  if (pinned->is_roce_v2 == false) return "is RoCE v1" + better;
  return pinned->is_link_local() ? "is link-local" + better : "";
}

CheckResult check_gid_index(const Node& node) {
  const std::string value = node.variable("NCCL_IB_GID_INDEX");
  if (value.empty() || value == "-1") return CheckResult::skipped("NCCL_IB_GID_INDEX is not pinned");
  const char* const remedy = "Unset it, so that NCCL finds each port's GID itself. Indices move when a link flaps.";
  const std::optional<int> index = parse_number<int>(value);
  if (!index)
    return CheckResult::found(Code::kWrongGidIndex, fmt::format("NCCL_IB_GID_INDEX is '{}', no number", value), remedy);
  const auto ports = filtered(node.ports_for_nccl(), [](const RdmaPort& port) { return !port.is_infiniband(); });
  if (ports.empty()) return CheckResult::skipped("no RoCE port is in use");
  std::vector<std::string> faults;
  bool all_known = true;
  for (const RdmaPort& port : ports) {
    const std::vector<GidSlot> gids = node.host.details_of(port).gids;
    all_known = all_known && !gids.empty() && gids.front().is_roce_v2.has_value();
    const std::string fault = gids.empty() ? "" : fault_of_slot(gids, *index);
    if (!fault.empty()) faults.push_back(fmt::format("on {} {}", name_of(port), fault));
  }
  if (!faults.empty()) {
    return CheckResult::found(Code::kWrongGidIndex,
                              fmt::format("NCCL_IB_GID_INDEX={}: that entry {}", value, listed(faults, "; ")), remedy);
  }
  return all_known ? CheckResult::passed(fmt::format("entry {} suits every RoCE port, for now", value))
                   : CheckResult::unknown("the GID tables cannot be read");
}

}  // namespace

CheckResults check_rdma(const Node& node, bool has_other_nodes) {
  CheckResults results = {{"rdma-ports", check_ports(node)},
                          {"rdma-registration", check_verbs(node)},
                          {"rdma-enabled", check_enabled(node, has_other_nodes)},
                          {"ib-hca", check_adapter_list(node)},
                          {"gid-index", check_gid_index(node)}};
  if (CheckResult kinds = check_port_kinds(node.host.machine.network.rdma_ports); kinds.code) {
    if (has_other_nodes) kinds.code.reset();  // The review of the job's plan has that finding.
    results.push_back({"rdma-kinds", kinds});
  }
  return results;
}

}  // namespace rw::tool::checks
