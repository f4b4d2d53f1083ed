#include "rankwire/plan/report.hpp"

#include <fmt/ranges.h>

#include <map>
#include <numeric>
#include <set>

#include "comm/init/fabric.hpp"
#include "rankwire/devices/device_choice.hpp"
#include "rankwire/model/units.hpp"
#include "rankwire/report/json_parts.hpp"

namespace rw::tool::plan_command {
namespace {

using report::Json;

/// Above this many ranks, only the pairs that an all-reduce joins are listed.
constexpr int kMaxListedRanks = 256;
constexpr std::size_t kMaxPrintedRows = 256;

/// Says what each port is used for, in a time that does not grow with its switch.
class PortUses {
 public:
  explicit PortUses(const plan::Plan& plan) : plan_(plan) {
    for (const plan::DeadLink& link : plan.dead_links()) {
      dead_.emplace(plan.host_of(link.hop.from), link.hop.near.wire());
      dead_.emplace(plan.host_of(link.hop.to), link.hop.far.wire());
    }
  }

  PortUse of(Transport transport, const plan::Subnet& subnet, int a, const plan::Port& port) {
    if (is_dead(a, port)) return PortUse::kDead;
    const auto sends_to = [&](int b) {
      if (plan_.transport(plan_.first_rank_of(a), plan_.first_rank_of(b)) != transport) return false;
      return has(plan_.cabling(transport).rails(a, b), &port, &plan::Rail::near);
    };
    if (plan_.uses(transport) && std::ranges::any_of(sample_of(subnet), sends_to)) return PortUse::kData;
    return port.holds_bootstrap ? PortUse::kControl : PortUse::kUnused;
  }

 private:
  bool is_dead(int host_info, const plan::Port& port) const {
    return dead_.contains({plan_.host_of(plan_.first_rank_of(host_info)), port.wire()});
  }

  /// Host records of one kind get the same rails from any other.
  std::string kind_of(int host_info, const plan::Subnet& subnet) const {
    std::string kind = plan_.cabling(Transport::kVerbs).joins(host_info, subnet.host_infos.front()) ? "near" : "far";
    for (const Transport transport : {Transport::kVerbs, Transport::kTcp}) {
      for (const plan::Port& port : plan_.cabling(transport).ports(host_info)) {
        kind += fmt::format(" {}/{}/{}", port.number, port.speed_mbps, port.is_up && !is_dead(host_info, port));
      }
    }
    return kind;
  }

  /// All of a small subnet's host records, and of a large one also the first of some other kinds.
  const std::vector<int>& sample_of(const plan::Subnet& subnet) {
    constexpr std::size_t kMax = plan::Plan::kMaxMeshRanks;
    const auto [entry, is_new] = samples_.try_emplace(&subnet);
    std::vector<int>& sample = entry->second;
    std::set<std::string> kinds;
    for (auto host_info = subnet.host_infos.begin();
         is_new && host_info != subnet.host_infos.end() && sample.size() < 2 * kMax; ++host_info) {
      if (kinds.insert(kind_of(*host_info, subnet)).second || sample.size() < kMax) sample.push_back(*host_info);
    }
    return sample;
  }

  const plan::Plan& plan_;
  std::set<std::pair<int, std::string>> dead_;  ///< Hosts and their wires.
  std::map<const plan::Subnet*, std::vector<int>> samples_;
};

/// Stops early if `visit` returns false.
void for_each_pair(const plan::Plan& plan, const auto& visit) {
  std::vector<int> everyone(plan.size());
  std::iota(everyone.begin(), everyone.end(), 0);
  const algorithms::Fabric fabric{.layout = comm::init::layout_of(plan, everyone)};
  for (int a = 0; a < plan.size(); ++a) {
    for (const int b : plan.size() <= kMaxListedRanks
                           ? everyone
                           : algorithms::ScheduleCache::regular_peers({a, plan.size()}, fabric)) {
      if (b > a && !visit(a, b)) return;
    }
  }
}

const std::string& host_name(const plan::Plan& plan, int host_info) { return plan.inputs().host_infos[host_info].host; }

const char* name_of(checks::CablingShape::Kind kind) {
  return std::array{"one host", "switched", "pair", "ring", "line", "irregular"}.at(static_cast<std::size_t>(kind));
}

const char* name_of(plan::Subnet::Kind kind) {
  return std::array{"", "cable", "switch", "routed"}.at(static_cast<std::size_t>(kind));
}

const char* name_of(PortUse use) { return std::array{"data", "control", "unused", "dead"}.at(static_cast<int>(use)); }

std::string headline(const plan::Plan& plan) {
  const checks::CablingShape shape = checks::shape_of(plan);
  const std::vector<std::string> hosts = checks::hosts_along(plan, shape);
  return fmt::format(
      "{} on {}{}", count_of(plan.size(), "rank"), count_of(plan.hosts(), "host"),
      hosts.empty() ? "" : fmt::format(", cabled as a {}: {}", name_of(shape.kind), fmt::join(hosts, " - ")));
}

report::Table map_table(const plan::Plan& plan) {
  report::Table table{{"subnet", "kind", "use", "host", "device", "address", "MTU", "nominal speed"}};
  const plan::Subnet* previous = nullptr;
  for (const MapEntry& entry : cable_map(plan)) {
    for (const auto& [host_info, port] : entry.ends) {
      const bool is_first = std::exchange(previous, entry.subnet) != entry.subnet;
      const bool is_rdma = port->transport == Transport::kVerbs && !port->interface.empty();
      table.rows.push_back(
          {is_first ? entry.subnet->name : "", is_first ? name_of(entry.subnet->kind) : "", name_of(entry.use),
           host_name(plan, host_info), is_rdma ? fmt::format("{} ({})", port->name(), port->interface) : port->name(),
           port->address_text(), port->mtu != 0 ? std::to_string(port->mtu) : "unknown",
           port->speed_mbps != 0 ? fmt::format("{:g} Gb/s", static_cast<double>(port->speed_mbps) / 1000) : "unknown"});
    }
  }
  return table;
}

report::Table route_table(const plan::Plan& plan) {
  report::Table table{{"from", "to", "transport", "via", "leaving by", "reason"}};
  for_each_pair(plan, [&](int a, int b) {
    const plan::Route route = plan.route(a, b);
    const auto devices = mapped(route.paths, [](const plan::Path& path) { return path.front().near.name(); });
    table.rows.push_back({std::to_string(a), std::to_string(b), name_of(route.transport), listed(route.relays(), ","),
                          listed(devices, ","), route.reason});
    return table.rows.size() <= kMaxPrintedRows;
  });
  return table;
}

void add_table(report::Document& document, const char* title, report::Table table) {
  if (table.rows.empty()) return;
  const bool is_cut = table.rows.size() > kMaxPrintedRows;
  if (is_cut) table.rows.resize(kMaxPrintedRows);
  document.insert(document.end(), {report::Heading{2, title}, std::move(table)});
  if (is_cut)
    document.emplace_back(
        report::Note{fmt::format("only the first {} rows are shown; --json has more", kMaxPrintedRows)});
}

const char* source_of(const plan::GpuLimits& limits) { return limits.is_tuned ? "tuned" : "default"; }

void add_gpus(report::Document& document, const GpuSummary& gpus) {
  if (gpus.reason.empty()) return;
  document.insert(document.end(), {report::Heading{2, "GPUs"}, report::Bullets{{gpus.reason}}});
  if (!gpus.limits) return;
  report::Table table{{"collective", "our kernels take", "source"}};
  for (const auto& [name, bytes] : gpus.limits->by_name())
    table.rows.push_back({name, devices::show_limit(bytes), source_of(*gpus.limits)});
  document.emplace_back(std::move(table));
  document.emplace_back(
      report::Note{"NCCL takes a floating-point sum only under RANKWIRE_REDUCTION=fastest; above the last limit it "
                   "carries the operands"});
}

Json limits_json(const std::optional<plan::GpuLimits>& limits) {
  Json all = Json::array();
  if (!limits) return all;
  for (const auto& [name, bytes] : limits->by_name()) {
    all.push_back({{"collective", name},
                   {"own_up_to_bytes", bytes == plan::GpuLimits::kEverySize ? Json() : Json(bytes)},
                   {"source", source_of(*limits)}});
  }
  return all;
}

Json end_json(const plan::Plan& plan, int host_info, const plan::Port& port) {
  const auto or_unknown = [](std::uint64_t value) { return value != 0 ? Json(value) : Json(); };
  return {{"host", host_name(plan, host_info)},
          {"device", port.name()},
          {"interface", port.interface},
          {"address", port.address_text()},
          {"mtu", or_unknown(port.mtu)},
          {"speed_mbps", or_unknown(port.speed_mbps)},
          {"up", port.is_up}};
}

/// A path, by the rail on which it leaves and all of its hops.
Json path_json(const plan::Path& path) {
  const auto hop_json = [](const plan::Hop& hop) -> Json {
    return {{"from", hop.from},
            {"to", hop.to},
            {"from_device", hop.near.name()},
            {"from_address", hop.near.address_text()},
            {"to_device", hop.far.name()},
            {"to_address", hop.far.address_text()}};
  };
  return {{"device", path.front().near.name()},
          {"address", path.front().near.address_text()},
          {"hops", report::each(path, hop_json)}};
}

}  // namespace

std::vector<MapEntry> cable_map(const plan::Plan& plan) {
  std::vector<MapEntry> map;
  PortUses uses(plan);
  for (const Transport transport : {Transport::kVerbs, Transport::kTcp}) {
    const plan::Cabling& cabling = plan.cabling(transport);
    const auto add = [&](MapEntry entry) {
      const auto [own, port] = entry.ends.front();
      entry.use = uses.of(transport, *entry.subnet, own, *port);
      // An interface that is listed as its RDMA device is not listed again, unless TCP carries data on it.
      const std::vector<plan::Port>& rdma = plan.cabling(Transport::kVerbs).ports(own);
      const bool is_listed = transport == Transport::kTcp && has(rdma, port->address, &plan::Port::address);
      if (!is_listed || entry.use == PortUse::kData) map.push_back(std::move(entry));
    };
    for (const plan::Subnet& subnet : cabling.subnets()) {
      if (subnet.kind == plan::Subnet::Kind::kUnshared || subnet.host_infos.size() < 2) continue;
      const int a = subnet.host_infos.front();
      const int b = subnet.host_infos.back();
      for (const plan::Rail& rail :
           subnet.kind == plan::Subnet::Kind::kCable ? cabling.all_rails(a, b) : std::vector<plan::Rail>()) {
        if (rail.subnet == &subnet) add({&subnet, {{a, rail.near}, {b, rail.far}}});
      }
      for (const int own : subnet.host_infos) {
        if (subnet.kind == plan::Subnet::Kind::kCable) break;
        for (const plan::Port* port : cabling.ports_on(own, subnet)) add({&subnet, {{own, port}}});
      }
    }
  }
  return map;
}

report::Document plan_report(const plan::Plan& plan, const std::vector<Finding>& findings, const GpuSummary& gpus) {
  report::Document document = {report::Heading{1, headline(plan)}};
  add_table(document, "Cable map", map_table(plan));
  add_table(document, "Routes", route_table(plan));
  add_gpus(document, gpus);
  report::Table settings{{"setting", "on", "reason"}};
  for (const checks::Advice& advice : checks::advise(plan)) {
    settings.rows.push_back({advice.variable + '=' + shell_word(advice.value),
                             advice.hosts.empty() ? "all hosts" : shell_word(listed(advice.hosts, ",")),
                             advice.reason});
  }
  add_table(document, "Settings for NCCL and Gloo (Rankwire needs none)", std::move(settings));
  report::Bullets lines;
  for (const Finding& finding : findings) {
    lines.items.push_back(
        fmt::format("{} {}: {}. {}", status_name(finding.level), finding.code, finding.message, finding.remedy));
  }
  if (!findings.empty()) document.insert(document.end(), {report::Heading{2, "Findings"}, std::move(lines)});
  return document;
}

std::string plan_json_report(const plan::Plan& plan, const std::vector<Finding>& findings, const GpuSummary& gpus) {
  Json hosts = Json::array();
  for (int rank = 0; rank < plan.size(); ++rank) hosts.push_back(plan.inputs().host_info_of(rank).host);
  Json routes = Json::array();
  for_each_pair(plan, [&](int a, int b) {
    const plan::Route route = plan.route(a, b);
    routes.push_back({{"from", a},
                      {"to", b},
                      {"transport", name_of(route.transport)},
                      {"via", route.relays()},
                      {"rails", report::each(route.paths, path_json)},
                      {"reason", route.reason}});
    return true;
  });
  const auto entry_json = [&](const MapEntry& entry) -> Json {
    return {
        {"subnet", entry.subnet->name},
        {"kind", name_of(entry.subnet->kind)},
        {"transport", name_of(entry.ends.front().second->transport)},
        {"use", name_of(entry.use)},
        {"ends", report::each(entry.ends, [&](const auto& end) { return end_json(plan, end.first, *end.second); })}};
  };
  return report::json_text({{"schema", 1},
                            {"status", status_name(worst_level(findings))},
                            {"shape", name_of(checks::shape_of(plan).kind)},
                            {"host_of_rank", hosts},
                            {"cables", report::each(cable_map(plan), entry_json)},
                            {"routes", routes},
                            {"gpu_reason", gpus.reason.empty() ? Json() : Json(gpus.reason)},
                            {"gpu_limits", limits_json(gpus.limits)},
                            {"settings", to_json(checks::advise(plan))},
                            {"findings", report::each(findings, report::finding_json)}});
}

}  // namespace rw::tool::plan_command
