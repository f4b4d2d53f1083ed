#include "topology/gpus/gpu_facts.hpp"

#include <algorithm>

namespace rw::topology::gpus {
namespace {

/// CUDA gives a MIG instance's UUID, not that of the GPU that it is a part of, and without NVML's "MIG" in front.
bool answers_to(const NvmlGpu& gpu, const std::string& uuid) {
  const auto same = [&](const MigInstance& instance) {
    return uuid.size() > 3 && instance.uuid.ends_with(uuid.substr(3));
  };
  return gpu.uuid == uuid || std::any_of(gpu.mig_instances.begin(), gpu.mig_instances.end(), same);
}

}  // namespace

std::vector<std::pair<int, int>> GpuFacts::nvlink_pairs() const {
  std::vector<std::pair<int, int>> pairs;
  for (int i = 0; i < std::ssize(gpus); ++i) {
    for (int j = i + 1; j < std::ssize(gpus); ++j) {
      if (gpus[i].nvlink_to[j].value_or(false) && gpus[j].nvlink_to[i].value_or(false)) pairs.emplace_back(i, j);
    }
  }
  return pairs;
}

std::optional<bool> GpuFacts::full_nvlink(std::span<const std::string> uuids) const {
  if (uuids.size() < 2) return false;
  std::vector<std::size_t> members;
  for (const std::string& uuid : uuids) {
    const auto found =
        std::find_if(gpus.begin(), gpus.end(), [&](const NvmlGpu& gpu) { return answers_to(gpu, uuid); });
    if (found != gpus.end()) members.push_back(found - gpus.begin());
  }
  bool all_known = members.size() == uuids.size();
  for (std::size_t i = 0; i < members.size(); ++i) {
    for (std::size_t j = 0; j < members.size(); ++j) {
      if (i == j) continue;
      const std::optional<bool> linked = gpus[members[i]].nvlink_to[members[j]];
      if (!linked.value_or(true)) return false;
      all_known = all_known && linked.has_value();
    }
  }
  return all_known ? std::optional(true) : std::nullopt;
}

}  // namespace rw::topology::gpus
