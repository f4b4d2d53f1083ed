// `amd-smi topology` has several tables, each with a title, a header of bus ids and a row for each GPU.
#include <algorithm>
#include <utility>

#include "rankwire/paste/tables.hpp"

namespace rw::tool::paste {
namespace {

/// A yes must hold in both directions.
void note(std::optional<bool>& known, bool told) { known = known.value_or(true) && told; }

}  // namespace

Status AmdTableFinder::take(const files::Line& line) {
  const files::Words words = line.words;
  if (words.size() >= 2 && words.back() == "TABLE:") {
    follows_title_ = true;
    is_access_ = words[words.size() - 2] == "ACCESS";
    return {};
  }
  const bool follows_title = std::exchange(follows_title_, false);
  const files::Words rest(std::ranges::find_if(words, is_bus_id), words.end());
  if (rest.empty()) return {};
  if (follows_title && std::ranges::all_of(rest, is_bus_id)) {
    if (std::ranges::equal(rest, bus_ids_)) return {};
    RW_TRY(finish());
    RW_TRY(check_size({file_, line.number}, rest.size(), 0));
    bus_ids_.assign(rest.begin(), rest.end());
    reading_ = Reading{{file_, line.number, "amd-smi-topology"}};
    reading_->machine.uses_rocm = true;
    for (const std::string_view bus_id : bus_ids_) {
      MachineGpu& gpu = reading_->machine.gpus.emplace_back();
      gpu.vendor = "AMD";
      gpu.bus_id = bus_id;
    }
  } else if (const auto gpu = std::ranges::find(bus_ids_, rest[0]); gpu != bus_ids_.end()) {
    take_row(static_cast<int>(gpu - bus_ids_.begin()), rest.subspan(1));
  }
  return {};
}

void AmdTableFinder::take_row(int gpu, files::Words cells) {
  // In a row that has lost a cell, the others may stand in the wrong columns.
  if (!reading_ || cells.size() != bus_ids_.size()) return;
  Machine& machine = reading_->machine;
  machine.lists_every_gpu = true;
  for (const int peer : machine.every_gpu()) {
    if (peer == gpu) continue;
    DevicePath path = machine.path(gpu, peer);
    const std::string_view cell = cells[peer];
    if (cell == "XGMI" || cell == "PCIE") note(path.xgmi, cell == "XGMI");
    if (is_access_ && (cell == "ENABLED" || cell == "DISABLED")) note(path.peer_access, cell == "ENABLED");
    path.nvlink = false;
    machine.set_path(gpu, peer, path);
  }
}

Status AmdTableFinder::finish() {
  if (!reading_) return {};
  Reading reading = *std::exchange(reading_, std::nullopt);
  const Machine& machine = reading.machine;
  const auto is_unknown = [&](topology::GpuPair pair) { return !machine.path(pair.first, pair.second).xgmi; };
  if (!machine.lists_every_gpu || std::ranges::any_of(topology::pairs_of(machine.every_gpu()), is_unknown))
    reading.gaps.emplace_back("the table of link types is missing, or has rows that are not whole");
  return merger_.add(reading);
}

}  // namespace rw::tool::paste
