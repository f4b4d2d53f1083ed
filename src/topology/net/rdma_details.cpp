#include "topology/net/rdma_details.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "topology/net/gid_table.hpp"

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
  for (const char* counter : {"symbol_error", "port_rcv_errors", "link_error_recovery"}) {
    if (const auto count = root.number(path + "/counters/" + counter)) {
      details.link_errors = details.link_errors.value_or(0) + *count;
    }
  }
  return details;
}

}  // namespace rw::topology::net
