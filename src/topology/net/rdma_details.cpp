#include "topology/net/rdma_details.hpp"

#include <fmt/format.h>

#include <arpa/inet.h>
#include <algorithm>
#include <tuple>

namespace rw::topology::net {
namespace {

std::vector<GidSlot> read_gids(const system::SystemRoot& root, const std::string& port) {
  std::vector<GidSlot> gids;
  for (const std::string& index : root.list(port + "/gids")) {
    GidSlot slot = {static_cast<int>(system::leading_number(index).value_or(0)),
                    gid_address(root.text(fmt::format("{}/gids/{}", port, index)))};
    if (slot.address.empty()) continue;
    const std::string type = root.text(fmt::format("{}/gid_attrs/types/{}", port, index));
    if (!type.empty()) slot.is_roce_v2 = type == "RoCE v2";
    gids.push_back(std::move(slot));
  }
  std::ranges::sort(gids, {}, &GidSlot::index);
  return gids;
}

}  // namespace

RdmaDetails read_rdma_details(const system::SystemRoot& root, const RdmaPort& port) {
  const std::string device = "/sys/class/infiniband/" + port.device;
  const std::string path = fmt::format("{}/ports/{}", device, port.port);
  const std::string state = root.text(path + "/phys_state");  // "5: LinkUp"
  RdmaDetails details = {port.device, port.port, state.substr(state.find(' ') + 1), root.text(device + "/board_id")};
  if (details.adapter.empty()) details.adapter = root.text(device + "/hca_type");
  details.gids = read_gids(root, path);
  for (const char* counter : {"symbol_error", "port_rcv_errors", "link_error_recovery", "link_downed"}) {
    if (const auto count = root.number(path + "/counters/" + counter)) {
      details.link_errors = details.link_errors.value_or(0) + *count;
    }
  }
  return details;
}

namespace {

bool is_ipv4(const GidSlot& slot) { return slot.address.find(':') == std::string::npos; }

auto merit_of(const GidSlot& slot) { return std::tuple(slot.is_roce_v2 == true, !slot.is_link_local(), is_ipv4(slot)); }

}  // namespace

std::string gid_address(const std::string& gid) {
  in6_addr address{};
  if (::inet_pton(AF_INET6, gid.c_str(), &address) != 1) return "";
  // Unused is all zeros, or on InfiniBand only a subnet prefix.
  if (gid.ends_with("0000:0000:0000:0000") && !gid.starts_with("0000:0000:0000:0000:0000:ffff")) return "";
  char text[INET6_ADDRSTRLEN] = {};
  if (IN6_IS_ADDR_V4MAPPED(&address)) return ::inet_ntop(AF_INET, address.s6_addr + 12, text, sizeof text);
  return ::inet_ntop(AF_INET6, &address, text, sizeof text);
}

GidChoice choose_gid(const GidTable& table, bool is_infiniband) {
  if (table.slots.empty()) return {{}, table.is_whole ? "the port has no GID" : "its table is not known"};
  const GidSlot& best = *std::ranges::max_element(table.slots, {}, merit_of);
  if (best.is_roce_v2 == true && is_ipv4(best)) return {best, "RoCE v2 with an IPv4 address"};
  if (!table.is_whole) return {{}, "a better entry may be in the part of the table that is missing"};
  if (is_infiniband) return {table.slots.front(), "InfiniBand routes by LID, and needs no setting"};
  const auto may_be_better = [&](GidSlot slot) {
    if (slot.is_roce_v2.has_value()) return false;
    slot.is_roce_v2 = true;
    return merit_of(slot) > merit_of(best);
  };
  if (std::ranges::any_of(table.slots, may_be_better)) return {{}, "the entries' RoCE versions are not known"};
  if (best.is_roce_v2 == true) {
    return {best, best.is_link_local() ? "RoCE v2, but only link-local: the interface has no IP address"
                                       : "RoCE v2 with an IPv6 address"};
  }
  return {best, "the port has only RoCE v1, which crosses no router"};
}

}  // namespace rw::topology::net
