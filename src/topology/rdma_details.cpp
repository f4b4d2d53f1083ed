#include "topology/rdma_details.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>

namespace rw {
namespace {

/// Empty for a slot that is unused: all zeros, or on InfiniBand only a subnet prefix.
std::string address_of(const std::string& gid) {
  in6_addr address{};
  if (::inet_pton(AF_INET6, gid.c_str(), &address) != 1) return "";
  if (gid.ends_with("0000:0000:0000:0000") && !gid.starts_with("0000:0000:0000:0000:0000:ffff")) return "";
  char text[INET6_ADDRSTRLEN] = {};
  if (IN6_IS_ADDR_V4MAPPED(&address)) return ::inet_ntop(AF_INET, address.s6_addr + 12, text, sizeof text);
  return ::inet_ntop(AF_INET6, &address, text, sizeof text);
}

std::vector<GidSlot> read_gids(const SystemRoot& root, const std::string& port) {
  std::vector<GidSlot> gids;
  for (const std::string& index : root.list(port + "/gids")) {
    GidSlot slot = {static_cast<int>(leading_number(index).value_or(0)),
                    address_of(root.text(fmt::format("{}/gids/{}", port, index)))};
    if (slot.address.empty()) continue;
    const std::string type = root.text(fmt::format("{}/gid_attrs/types/{}", port, index));
    if (!type.empty()) slot.is_roce_v2 = type == "RoCE v2";
    gids.push_back(std::move(slot));
  }
  std::ranges::sort(gids, {}, &GidSlot::index);
  return gids;
}

}  // namespace

RdmaDetails read_rdma_details(const SystemRoot& root, const RdmaPort& port) {
  const std::string device = "/sys/class/infiniband/" + port.device;
  const std::string path = fmt::format("{}/ports/{}", device, port.port);
  const std::string state = root.text(path + "/phys_state");  // "5: LinkUp"
  RdmaDetails details = {port.device, port.port, state.substr(state.find(' ') + 1), root.text(device + "/board_id")};
  if (details.adapter.empty()) details.adapter = root.text(device + "/hca_type");
  details.gids = read_gids(root, path);
  for (const char* counter : {"symbol_error", "port_rcv_errors", "link_error_recovery"}) {
    if (const auto count = root.number(path + "/counters/" + counter)) {
      details.link_errors = details.link_errors.value_or(0) + *count;
    }
  }
  return details;
}

}  // namespace rw
