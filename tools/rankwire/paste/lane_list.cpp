// `nvidia-smi nvlink -s` has a heading for each GPU, and then a line for each of its lanes.
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "rankwire/files/printable.hpp"
#include "rankwire/paste/tables.hpp"

namespace rw::tool::paste {
namespace {

constexpr int kMaxLanes = 64;

/// The 3 of "3:".
std::optional<int> number_in(std::string_view word, int limit) {
  const std::optional<int> number = word.ends_with(':') ? parse_number<int>(word.substr(0, word.size() - 1)) : -1;
  return number >= 0 && number < limit ? number : std::nullopt;
}

/// From "NVIDIA H200 (UUID: GPU-...)".
MachineGpu gpu_named(files::Words words) {
  MachineGpu gpu;
  const auto key = std::ranges::find(words, "(UUID:");
  gpu.name = files::first_characters(fmt::format("{}", fmt::join(words.begin(), key, " ")), 128);
  if (words.end() - key > 1 && key[1].starts_with("GPU-") && key[1].ends_with(')')) {
    const std::string_view uuid = key[1].substr(0, key[1].size() - 1);
    if (files::is_device_name(uuid)) gpu.uuid = uuid;
  }
  return gpu;
}

}  // namespace

Status LaneFinder::take(const files::Line& line) {
  constexpr std::size_t kMaxWords = 12;  // of a heading
  for (files::Words words = line.words; !words.empty(); words = words.subspan(1))
    RW_TRY(take_phrase(line.number, words.first(std::min(words.size(), kMaxWords))));
  return {};
}

Status LaneFinder::take_phrase(int line, files::Words words) {
  if (words.size() < 3) return {};
  if (const std::optional<int> gpu = number_in(words[1], kMaxGpus); gpu && words[0] == "GPU") {
    if (reading_ && *gpu < std::ssize(reading_->machine.gpus)) RW_TRY(finish());
    heading_.emplace(*gpu, gpu_named(words.subspan(2)));
    return {};
  }
  if (!heading_) return {};
  if (words[0] == "links" &&
      words[2] == "inActive") {  // "Unable to retrieve NVLink information as all links are inActive"
    listed_gpu(line);
    last_lane_ = kMaxLanes;
    return {};
  }
  const std::optional<int> lane = words[0] == "Link" ? number_in(words[1], kMaxLanes) : std::nullopt;
  const std::optional<double> rate = words.size() > 3 && words[3] == "GB/s" ? parse_number<double>(words[2]) : 0;
  const bool has_rate = rate > 0 && rate < 1e6;
  if (!lane || !(has_rate || (words[2].starts_with('<') && words[2].ends_with('>')))) return {};
  MachineGpu& gpu = listed_gpu(line);
  if (*lane <= last_lane_) return bad_input({file_, line}, "lane {} is out of order", *lane);
  last_lane_ = *lane;
  highest_lane_ = std::max(highest_lane_, *lane);
  if (words[2] == "<inactive>") {
    gpu.lanes_down.push_back(*lane);
  } else {
    gpu.nvlink_lanes = gpu.nvlink_lanes.value_or(0) + 1;
  }
  if (has_rate) agree(gpu.lane_gbs, rate);
  return {};
}

/// The GPUs that the paste leaves out keep their places, so that the others keep their numbers.
MachineGpu& LaneFinder::listed_gpu(int line) {
  if (!reading_) reading_ = Reading{{file_, line, "nvidia-smi-nvlink-s"}};
  std::vector<MachineGpu>& gpus = reading_->machine.gpus;
  if (heading_ && heading_->first >= std::ssize(gpus)) {
    gpus.resize(heading_->first);
    gpus.emplace_back(heading_->second).nvlink_lanes = 0;
    last_lane_ = -1;
  }
  return gpus.back();
}

Status LaneFinder::finish() {
  if (!reading_) return {};
  Reading reading = *std::exchange(reading_, std::nullopt);
  std::vector<MachineGpu>& gpus = reading.machine.gpus;
  if (last_lane_ < std::exchange(highest_lane_, -1)) gpus.back().nvlink_lanes.reset();
  std::vector<int> missing;
  for (const int gpu : reading.machine.every_gpu()) {
    gpus[gpu].vendor = "NVIDIA";
    if (!gpus[gpu].nvlink_lanes) missing.push_back(gpu);
  }
  if (!missing.empty()) reading.gaps.push_back("lanes are missing for GPU " + show_ranges(missing));
  return merger_.add(reading);
}

}  // namespace rw::tool::paste
