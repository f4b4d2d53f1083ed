#include "topology/machine.hpp"

#include <algorithm>
#include <numeric>

#include <array>
#include "util/tribool.hpp"

namespace rw::topology {
namespace {

std::size_t place_of(int a, int b) {
  const std::size_t row = std::max(a, b);
  return row * (row - 1) / 2 + std::min(a, b);
}

bool linked(const Machine& machine, int a, int b) { return machine.path(a, b).nvlink == true; }

/// Grows `chosen` by each candidate in turn, all of which are linked to every GPU in it. Real wiring settles in a few
/// steps; `steps_left` bounds the search on any other.
void grow_clique(const Machine& machine, std::vector<int>& chosen, std::span<const int> candidates,
                 std::vector<int>& best, int& steps_left) {
  if (chosen.size() > best.size()) best = chosen;
  while (chosen.size() + candidates.size() > best.size() && steps_left-- > 0) {
    chosen.push_back(candidates.front());
    candidates = candidates.subspan(1);
    std::vector<int> neighbours(candidates.begin(), candidates.end());
    std::erase_if(neighbours, [&](int gpu) { return !linked(machine, chosen.back(), gpu); });
    grow_clique(machine, chosen, neighbours, best, steps_left);
    chosen.pop_back();
  }
}

}  // namespace

std::vector<GpuPair> pairs_of(std::span<const int> members) {
  std::vector<GpuPair> pairs;
  for (std::size_t i = 0; i < members.size(); ++i) {
    for (std::size_t j = i + 1; j < members.size(); ++j) pairs.emplace_back(members[i], members[j]);
  }
  return pairs;
}

std::optional<int> board_lanes(std::string_view model) {
  constexpr std::pair<std::string_view, int> kModels[] = {
      {"P100-SXM", 4}, {"V100-SXM", 6}, {"A100-SXM", 12}, {"A800-SXM", 8}, {"H800", 8},
      {"H100", 18},    {"H20", 18},     {"B200", 18},     {"B300", 18}};  // "H20" is in H200 and GH200 too.
  const auto has = [&](std::string_view part) { return model.find(part) != std::string_view::npos; };
  if (has("PCIe") || (has("NVL") && !has("GB300"))) return std::nullopt;
  for (const auto& [name, lanes] : kModels) {
    if (has(name)) return lanes;
  }
  return std::nullopt;
}

DevicePath Machine::path(int a, int b) const {
  if (a == b) return {.pcie = {}, .nvlink = false, .nvlink_lanes = {}, .peer_access = false};
  return place_of(a, b) < paths.size() ? paths[place_of(a, b)] : DevicePath();
}

void Machine::set_path(int a, int b, const DevicePath& path) {
  paths.resize(std::max(paths.size(), place_of(a, b) + 1));
  paths[place_of(a, b)] = path;
}

const system::PciPlace* Machine::pci_place(const std::string& name) const {
  const auto found = std::ranges::find(pci_places, name, &system::PciPlace::name);
  return found != pci_places.end() ? &*found : nullptr;
}

std::vector<int> Machine::every_gpu() const {
  std::vector<int> all(gpus.size());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

std::vector<GpuPair> Machine::joined_pairs(PathFact link) const {
  std::vector<GpuPair> pairs = pairs_of(every_gpu());
  std::erase_if(pairs, [&](GpuPair pair) { return path(pair.first, pair.second).*link != true; });
  return pairs;
}

std::optional<bool> Machine::full_nvlink(std::span<const int> members) const {
  std::optional<bool> full = members.size() >= 2;
  for (const auto& [a, b] : pairs_of(members)) full = logical_and(full, path(a, b).nvlink);
  return full;
}

std::optional<bool> Machine::full_nvlink() const {
  if (lists_every_gpu) return full_nvlink(every_gpu());
  return gpus.size() >= 2 ? logical_and(full_nvlink(every_gpu()), std::nullopt) : std::nullopt;
}

std::vector<std::vector<int>> Machine::islands(PathFact link) const {
  std::vector<std::vector<int>> groups;
  std::vector<bool> seen(gpus.size());
  for (const int first : every_gpu()) {
    if (seen[first]) continue;
    std::vector<int> island = {first};
    for (std::size_t next = 0; next < island.size(); ++next) {
      for (int gpu = first + 1; gpu < std::ssize(gpus); ++gpu) {
        if (seen[gpu] || path(island[next], gpu).*link != true) continue;
        seen[gpu] = true;
        island.push_back(gpu);
      }
    }
    std::ranges::sort(island);
    if (island.size() > 1) groups.push_back(std::move(island));
  }
  return groups;
}

std::vector<int> Machine::largest_full_nvlink(std::span<const int> members) const {
  std::vector<int> chosen;
  std::vector<int> best;
  int steps_left = 1'000'000;
  grow_clique(*this, chosen, members, best, steps_left);
  return best.size() > 1 ? best : std::vector<int>();
}

std::vector<int> Machine::nearest_nics(int gpu) const {
  std::vector<int> nearest;
  std::pair<bool, system::PciePath> least;
  bool may_miss_one = lists_every_nic == false;
  for (int nic = 0; nic < std::ssize(nics); ++nic) {
    const std::optional<system::PciePath> pcie = path(gpu, nic_device(nic)).pcie;
    if (nics[nic].up == false) continue;
    if (!pcie) {
      // One with no path to any GPU is virtual, or is another tool's name for a NIC that has one.
      const auto has_path = [&](int other) { return path(other, nic_device(nic)).pcie.has_value(); };
      may_miss_one = may_miss_one || std::ranges::any_of(every_gpu(), has_path);
      continue;
    }
    const std::pair distance(nics[nic].kind == "Ethernet", *pcie);
    if (nearest.empty() || distance < least) {
      nearest.clear();
      least = distance;
    }
    if (distance == least) nearest.push_back(nic);
  }
  if (may_miss_one && least != std::pair(false, system::PciePath::kOneSwitch)) nearest.clear();
  return nearest;
}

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
