#include "topology/pair_transport.hpp"

#include <algorithm>
#include <array>

namespace rw::topology {
namespace {

// Orders of magnitude for a small transfer. Staging is two copies with the host between them.
constexpr double kNvlinkLatencyUs = 1;
constexpr double kPciePeerLatencyUs = 5;
constexpr double kHostStagedLatencyUs = 20;

std::optional<double> slower(std::optional<double> a, std::optional<double> b) {
  return a && b ? std::min(a, b) : std::nullopt;
}

}  // namespace

const char* name_of(PairTransport transport) {
  return std::array{"unknown", "nvlink", "xgmi", "pcie-p2p", "host-staged"}.at(static_cast<int>(transport));
}

NominalPair nominal_pair(const Machine& machine, int a, int b) {
  const DevicePath path = machine.path(a, b);
  const std::optional<double> pcie_gbs = slower(machine.gpus[a].pcie_gbs, machine.gpus[b].pcie_gbs);
  if (path.peer_access == false) return {PairTransport::kHostStaged, pcie_gbs, kHostStagedLatencyUs};
  if (path.xgmi == true) return {PairTransport::kXgmi, path.xgmi_gbs, kNvlinkLatencyUs};
  if (path.nvlink == true) {
    const std::optional<double> lane_gbs = slower(machine.gpus[a].lane_gbs, machine.gpus[b].lane_gbs);
    return {PairTransport::kNvlink,
            lane_gbs && path.nvlink_lanes ? std::optional(*lane_gbs * *path.nvlink_lanes) : std::nullopt,
            kNvlinkLatencyUs};
  }
  if (path.nvlink == false && path.peer_access == true) return {PairTransport::kPciePeer, pcie_gbs, kPciePeerLatencyUs};
  return {};
}

std::optional<double> pcie_rate_gbs(unsigned generation, unsigned width) {
  // Gigabits a lane: 8b/10b coding up to generation 2, 128b/130b up to 5, and then 242 data bytes in a flit of 256.
  constexpr std::array kLaneGbps = {2.5 * 8 / 10,     5.0 * 8 / 10,     8.0 * 128 / 130,
                                    16.0 * 128 / 130, 32.0 * 128 / 130, 64.0 * 242 / 256};
  if (generation < 1 || generation > kLaneGbps.size() || width < 1 || width > 32) return std::nullopt;
  return kLaneGbps.at(generation - 1) * width / 8;
}

}  // namespace rw::topology
