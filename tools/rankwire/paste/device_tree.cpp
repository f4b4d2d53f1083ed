#include <algorithm>
#include <charconv>
#include <set>

#include "rankwire/paste/xml.hpp"

namespace rw::tool::paste {
namespace {

const ListedLink* link_between(const TreeGpu& from, const TreeGpu& to) {
  const auto link = from.links.find(to.place.name);
  return link != from.links.end() && !to.place.name.empty() ? &link->second : nullptr;
}

/// Neither format lists the links between switches. NCCL and hwloc both take a machine's switches for one fabric.
DevicePath gpu_path(const TreeGpu& a, const TreeGpu& b, bool is_amd) {
  const ListedLink* const there = link_between(a, b);
  const ListedLink* const back = link_between(b, a);
  std::optional<bool> linked;
  ListedLink link;
  if (a.is_on_switch && b.is_on_switch) {
    linked = true;
    link.lanes = std::min(a.facts.switch_lanes, b.facts.switch_lanes);
  } else if (there != nullptr || back != nullptr) {
    const bool is_denied = (there == nullptr && a.lists_every_link) || (back == nullptr && b.lists_every_link);
    if (!is_denied) linked = true;
    link = there != nullptr ? *there : *back;
  } else if (a.lists_every_link && b.lists_every_link) {
    linked = false;
  }
  DevicePath path;
  path.nvlink = is_amd ? false : linked;
  if (is_amd) path.xgmi = linked;
  if (path.nvlink == true) path.nvlink_lanes = link.lanes;
  if (path.xgmi == true) path.xgmi_gbs = link.gbs;
  return path;
}

void put_in_order(Reading& reading, DeviceTree& tree) {
  std::vector<TreeGpu>& gpus = tree.gpus;
  if (tree.is_cut && gpus.size() > 1 && gpus.front().number && !gpus.back().number) gpus.pop_back();
  std::set<int> numbers;
  for (const TreeGpu& gpu : gpus) {
    if (gpu.number >= 0 && gpu.number < kMaxGpus) numbers.insert(*gpu.number);
  }
  if (numbers.empty() || numbers.size() < gpus.size()) {
    std::ranges::stable_sort(gpus, {}, [](const TreeGpu& gpu) { return gpu.facts.bus_id; });
    reading.guesses_numbers = tree.is_cut && !gpus.empty();
    if (reading.guesses_numbers)
      reading.gaps.emplace_back("its GPUs have no numbers, so those shown may not be the machine's");
    return;
  }
  // The GPUs that were cut off keep their places, so that the others keep their numbers.
  for (int number = 0; tree.is_cut && number < *numbers.rbegin(); ++number) {
    if (numbers.insert(number).second) gpus.emplace_back().number = number;
  }
  std::ranges::sort(gpus, {}, &TreeGpu::number);
  reading.gpu_numbers.assign(numbers.begin(), numbers.end());
}

}  // namespace

void add_tree(Reading& reading, DeviceTree tree) {
  const auto is_amd = [](const TreeGpu& gpu) { return gpu.facts.vendor == "AMD"; };
  Machine& machine = reading.machine;
  machine.uses_rocm = !tree.gpus.empty() && std::ranges::all_of(tree.gpus, is_amd);
  if (!machine.uses_rocm) std::erase_if(tree.gpus, is_amd);  // Beside NVIDIA's, it is the processor's own graphics.
  put_in_order(reading, tree);
  if (tree.is_cut) machine.lists_every_nic = false;

  std::vector<const topology::system::PciPlace*> places;
  for (TreeGpu& gpu : tree.gpus) {
    gpu.facts.placement = {gpu.place.numa_node, gpu.place.cpus};
    machine.gpus.push_back(gpu.facts);
    places.push_back(&gpu.place);
  }
  for (TreeNic& nic : tree.nics) {
    nic.facts.placement = {nic.place.numa_node, nic.place.cpus};
    machine.nics.push_back(nic.facts);
    places.push_back(&nic.place);
  }
  for (int a = 0; a < std::ssize(places); ++a) {
    for (int b = 0; b < a; ++b) {
      DevicePath path;
      if (a < std::ssize(tree.gpus)) path = gpu_path(tree.gpus[a], tree.gpus[b], machine.uses_rocm);
      if (!places[a]->chain.empty() && !places[b]->chain.empty())
        path.pcie = topology::system::path_between(*places[a], *places[b]);
      machine.set_path(a, b, path);
    }
  }
  if (std::ranges::count(tree.gpus, true, &TreeGpu::is_on_switch) > 1) {
    reading.notes.emplace_back("GPUs with links to NVSwitches are taken to reach each other, as NCCL takes them to");
  }
}

std::vector<int> bits_of_mask(std::string_view mask) {
  constexpr std::size_t kMaxMask = 4096;
  if (mask.size() > kMaxMask) return {};
  std::vector<int> bits;
  for (int first = 0; !mask.empty(); first += 32) {
    const std::size_t comma = mask.rfind(',');
    std::string_view group = comma == std::string_view::npos ? mask : mask.substr(comma + 1);
    mask = mask.substr(0, comma == std::string_view::npos ? 0 : comma);
    if (group.starts_with("0x")) group.remove_prefix(2);
    if (group.empty()) continue;
    std::uint32_t value = 0;
    const auto [stop, error] = std::from_chars(group.data(), group.data() + group.size(), value, 16);
    if (error != std::errc() || stop != group.data() + group.size()) return {};
    for (int bit = 0; bit < 32; ++bit) {
      if ((value >> bit & 1) != 0) bits.push_back(first + bit);
    }
  }
  return bits;
}

}  // namespace rw::tool::paste
