#include "rankwire/paste/merger.hpp"

#include <algorithm>

#include "util/text.hpp"

namespace rw::tool::paste {
namespace {

constexpr std::size_t kMaxRemarks = 16;

Error contradiction(const Reading& reading, std::string_view subject) {
  return bad_input(reading.source, "this contradicts the rest of the input about {}; give one machine at a time",
                   subject);
}

void add_once(std::vector<std::string>& remarks, const std::string& remark) {
  if (remarks.size() < kMaxRemarks && std::ranges::count(remarks, remark) == 0) remarks.push_back(remark);
}

int place_of_gpu(int gpu) { return 2 * gpu; }
int place_of_nic(int nic) { return 2 * nic + 1; }

int number_of(const Reading& reading, int gpu) { return reading.gpu_numbers.empty() ? gpu : reading.gpu_numbers[gpu]; }

/// Tools differ in whether they list the CPUs that a job may not use, so the first list stands.
bool agree_on_place(topology::Placement& known, const topology::Placement& told) {
  agree(known.cpus, told.cpus);
  return agree(known.numa_node, told.numa_node);
}

std::string_view card_of(std::string_view bus_id) { return bus_id.substr(0, bus_id.rfind(':')); }

/// A NIC that has no other name goes by its bus id.
bool is_same(const MachineNic& a, const MachineNic& b) {
  return a.name == b.name || a.name == b.bus_id || a.bus_id == b.name;
}

}  // namespace

Status Merger::add(const Reading& reading) {
  ++readings_;
  if (!reading.machine.paths.empty()) RW_TRY(count_pairs(reading.source, reading.machine));
  for (const Reading& other : reading.other_hosts) other_hosts_.emplace(other.machine.host, other);
  source_ = reading.source;
  std::vector<int> devices;
  RW_TRY(add_host(reading));
  RW_TRY(count_gpus(reading));
  RW_TRY(add_gpus(reading, devices));
  RW_TRY(add_nics(reading, devices));
  RW_TRY(add_gids(reading));
  if (!reading.machine.paths.empty()) RW_TRY(add_paths(reading, devices));
  add_once(origin_.formats, reading.source.format);
  const std::string lead = reading.source.format == snapshot::kSnapshotFormat ? "" : reading.source.format + ": ";
  for (const std::string& gap : reading.gaps) add_once(origin_.gaps, lead + gap);
  for (const std::string& note : reading.notes) add_once(origin_.notes, note);
  return {};
}

Status Merger::count_pairs(const Source& source, const Machine& machine) {
  const std::size_t count = machine.gpus.size() + machine.nics.size();
  pairs_ += count * (count - 1) / 2;
  return pairs_ <= kMaxPairs ? Status() : bad_input(source, "there are too many tables; give those of one machine");
}

Status Merger::finish(snapshot::Snapshot facts, std::vector<snapshot::Snapshot>& hosts) && {
  if (!hosts.empty()) RW_TRY(count_pairs(source_, whole_));
  close_gaps_in_numbering();
  const bool lacks_link_types = whole_.gpus.size() > 1 ? !whole_.path(0, 1).xgmi.has_value() : !whole_.lists_every_gpu;
  if (lacks_link_types && std::ranges::count(origin_.formats, kRocmFormat) > 0) {
    add_once(origin_.gaps, fmt::format("{}: the table of link types is missing", kRocmFormat));
  }
  whole_.network = std::move(facts.machine.network);  // only a snapshot has one
  facts.machine = std::move(whole_);
  facts.origin = std::move(origin_);
  facts.gid_tables.clear();
  for (auto& [nic, table] : gid_tables_) facts.gid_tables.push_back(std::move(table));
  hosts.push_back(std::move(facts));
  for (const auto& [name, reading] : other_hosts_) {
    Merger other(pairs_);
    RW_TRY(other.add(reading));
    RW_TRY(std::move(other).finish({}, hosts));
  }
  return {};
}

Status Merger::add_host(const Reading& reading) {
  const Machine& told = reading.machine;
  if (!agree(whole_.host, told.host)) return contradiction(reading, "the host's name");
  whole_.uses_rocm = whole_.uses_rocm || told.uses_rocm;
  whole_.lists_every_nic = std::max(whole_.lists_every_nic, told.lists_every_nic);
  if (whole_.numa_nodes.empty()) whole_.numa_nodes = told.numa_nodes;
  if (whole_.driver != topology::gpus::DriverState::kNotAsked) return {};
  whole_.driver = told.driver;
  whole_.driver_version = told.driver_version;
  whole_.driver_problem = told.driver_problem;
  return {};
}

Status Merger::count_gpus(const Reading& reading) {
  const Machine& told = reading.machine;
  const int count = static_cast<int>(whole_.gpus.size());
  const int own = told.gpus.empty() ? 0 : number_of(reading, static_cast<int>(told.gpus.size()) - 1) + 1;
  if (own > 0 && !agree(numbers_are_guessed_, std::optional(reading.guesses_numbers))) {
    return bad_input(reading.source,
                     "XML that was cut and does not number its GPUs cannot be matched to the rest of the input; give "
                     "all of it, or leave it out");
  }
  const bool is_all = told.lists_every_gpu && !reading.lists_only_a_job;
  if ((count_is_final_ && own > count) || (is_all && own < count)) {
    return contradiction(reading, fmt::format("the number of GPUs ({}, not {})", own, count));
  }
  count_is_final_ = count_is_final_ || is_all;
  if (own >= count) whole_.lists_every_gpu = told.lists_every_gpu || (own == count && whole_.lists_every_gpu);
  whole_.gpus.resize(std::max(count, own));
  return {};
}

Status Merger::add_gpus(const Reading& reading, std::vector<int>& devices) {
  for (const int index : reading.machine.every_gpu()) {
    const MachineGpu& told = reading.machine.gpus[index];
    const int number = number_of(reading, index);
    devices.push_back(place_of_gpu(number));
    MachineGpu& gpu = whole_.gpus[number];
    if (!is_listed_[number]) gpu = told;
    is_listed_[number] = true;
    const char* const disputed = !agree(gpu.vendor, told.vendor)                  ? "vendor"
                                 : !agree(gpu.bus_id, told.bus_id)                ? "bus id"
                                 : !agree(gpu.uuid, told.uuid)                    ? "UUID"
                                 : !agree_on_place(gpu.placement, told.placement) ? "NUMA node"
                                 : !agree(gpu.nvlink_lanes, told.nvlink_lanes)    ? "NVLink lanes"
                                                                                  : nullptr;
    if (disputed != nullptr) return contradiction(reading, fmt::format("the {} of GPU {}", disputed, number));
    // What follows is told more or less exactly, so a difference means nothing.
    agree(gpu.name, told.name);
    agree(gpu.memory_bytes, told.memory_bytes);
    agree(gpu.pcie_gbs, told.pcie_gbs);
    agree(gpu.lane_gbs, told.lane_gbs);
    agree(gpu.switch_lanes, told.switch_lanes);
    agree(gpu.wired_lanes, told.wired_lanes);
    agree(gpu.fabric_problem, told.fabric_problem);
    if (gpu.lanes_down.empty()) gpu.lanes_down = told.lanes_down;
    agree(gpu.rocm_index, told.rocm_index);
    agree(gpu.mig, told.mig);
    if (told.state != topology::GpuState::kPresent)
      std::tie(gpu.state, gpu.problem) = std::tie(told.state, told.problem);
  }
  return {};
}

Status Merger::add_nics(const Reading& reading, std::vector<int>& devices) {
  for (const MachineNic& told : reading.machine.nics) {
    auto nic = std::ranges::find_if(whole_.nics, [&](const MachineNic& any) { return is_same(any, told); });
    if (nic == whole_.nics.end()) nic = whole_.nics.insert(nic, told);
    RW_TRY(check_size(reading.source, 0, whole_.nics.size()));
    devices.push_back(place_of_nic(static_cast<int>(nic - whole_.nics.begin())));
    if (nic->name == nic->bus_id) nic->name = told.name;
    // NCCL puts all of a card's ports at its first function, so the higher one is the true one.
    const bool heard_nccl =
        reading.source.format == kNcclFormat || std::ranges::count(origin_.formats, kNcclFormat) > 0;
    const bool is_same_card = heard_nccl && card_of(nic->bus_id) == card_of(told.bus_id);
    if (is_same_card) nic->bus_id = std::max(nic->bus_id, told.bus_id);
    const char* const disputed = !is_same_card && !agree(nic->bus_id, told.bus_id) ? "bus id"
                                 : !agree(nic->up, told.up)                        ? "state"
                                 : !agree_on_place(nic->placement, told.placement) ? "NUMA node"
                                                                                   : nullptr;
    if (disputed != nullptr) return contradiction(reading, fmt::format("the {} of {}", disputed, told.name));
    agree(nic->interface, told.interface);
    agree(nic->kind, told.kind);
    agree(nic->rate_gbps, told.rate_gbps);
  }
  return {};
}

Status Merger::add_gids(const Reading& reading) {
  for (const GidTable& told : reading.gid_tables) {
    GidTable& table = gid_tables_.try_emplace(told.nic, GidTable{told.nic}).first->second;
    table.is_whole = table.is_whole || told.is_whole;
    for (const topology::net::GidSlot& slot : told.slots) {
      auto known = std::ranges::lower_bound(table.slots, slot.index, {}, &topology::net::GidSlot::index);
      if (known == table.slots.end() || known->index != slot.index) known = table.slots.insert(known, slot);
      if (known->address == slot.address && agree(known->is_roce_v2, slot.is_roce_v2)) continue;
      return contradiction(reading, fmt::format("GID {} of {}", slot.index, told.nic));
    }
  }
  return {};
}

Status Merger::add_paths(const Reading& reading, const std::vector<int>& devices) {
  for (int a = 0; a < std::ssize(devices); ++a) {
    for (int b = 0; b < a; ++b) {
      if (devices[a] == devices[b]) continue;
      const DevicePath told = reading.machine.path(a, b);
      DevicePath path = whole_.path(devices[a], devices[b]);
      if (!agree(path.nvlink, told.nvlink) || !agree(path.xgmi, told.xgmi) ||
          !agree(path.nvlink_lanes, told.nvlink_lanes)) {
        return contradiction(reading,
                             fmt::format("the link between GPU {} and GPU {}", devices[b] / 2, devices[a] / 2));
      }
      // NCCL's tree has no host bridges, and a cloud's is made up, so nvidia-smi has the last word on PCIe.
      if (told.pcie && reading.source.format == kPathMatrixFormat) {
        const bool is_first = paths_from_driver_.insert(std::minmax(devices[a], devices[b])).second;
        if (!is_first && path.pcie != told.pcie) return contradiction(reading, "a PCIe path");
        path.pcie = told.pcie;
      }
      agree(path.pcie, told.pcie);
      if (reading.tells_peer_reads && !agree(peer_reads_[{devices[b], devices[a]}], told.peer_access)) {
        return contradiction(reading,
                             fmt::format("peer access between GPU {} and GPU {}", devices[b] / 2, devices[a] / 2));
      }
      if (!agree(path.peer_access, told.peer_access)) path.peer_access = false;  // Reads may work and writes not.
      agree(path.xgmi_gbs, told.xgmi_gbs);
      whole_.set_path(devices[a], devices[b], path);
    }
  }
  return {};
}

void Merger::close_gaps_in_numbering() {
  std::vector<int> devices = whole_.every_gpu();
  std::erase_if(devices, [&](int gpu) { return !is_listed_[gpu]; });
  if (devices.size() < whole_.gpus.size()) {
    whole_.lists_every_gpu = false;
    origin_.gpu_numbers = devices;
    add_once(origin_.notes, fmt::format("the input has only the machine's GPUs {}, which are counted from 0 here",
                                        show_ranges(devices)));
  }
  Machine spread;
  spread.gpus.swap(whole_.gpus);
  spread.paths.swap(whole_.paths);
  for (const int gpu : devices) whole_.gpus.push_back(std::move(spread.gpus[gpu]));
  std::ranges::transform(devices, devices.begin(), place_of_gpu);
  for (int nic = 0; nic < std::ssize(whole_.nics); ++nic) devices.push_back(place_of_nic(nic));
  for (int a = 0; a < std::ssize(devices); ++a) {
    for (int b = 0; b < a; ++b) whole_.set_path(a, b, spread.path(devices[a], devices[b]));
  }
}

}  // namespace rw::tool::paste
