#include "rankwire/topo/gpu_sets.hpp"

#include <algorithm>
#include <climits>
#include <tuple>

#include "util/text.hpp"

namespace rw::tool::topo {
namespace {

/// Whether peer access alone is too little for a direct all-reduce among so many GPUs of one host.
bool needs_full_nvlink(std::size_t gpus) { return gpus > 2; }

std::optional<bool> is_safe(const Machine& machine, GpuPair pair, std::size_t set_size) {
  const DevicePath path = machine.path(pair.first, pair.second);
  if (path.peer_access == false) return false;
  const std::optional<bool> linked = is_linked(machine, pair);
  return linked == true || needs_full_nvlink(set_size) ? linked : path.peer_access;
}

/// Null if the GPU can have peers.
const char* handicap_of(const MachineGpu& gpu) {
  if (gpu.state != GpuState::kPresent) return gpu.state == GpuState::kLost ? "is lost" : "is withheld";
  return gpu.mig == true ? "is in MIG mode, which has no peer access" : nullptr;
}

std::string explain(const Machine& machine, GpuPair pair, std::size_t set_size) {
  const DevicePath path = machine.path(pair.first, pair.second);
  const std::string ends = fmt::format("GPU {} and GPU {}", pair.first, pair.second);
  const std::string only = path.pcie ? fmt::format(", only PCIe ({})", topology::system::name_of(*path.pcie)) : "";
  const bool lacks_link = is_linked(machine, pair) == false;
  if (lacks_link && needs_full_nvlink(set_size)) {
    return fmt::format("{0} have no {1}{2}; more than two GPUs need {1} between every pair", ends, link_name(machine),
                       only);
  }
  if (path.peer_access == false) return ends + " have no working peer access";
  if (!lacks_link) return fmt::format("it is not known whether {} joins {}", link_name(machine), ends);
  return fmt::format("{} have no {}{}, and it is not known whether they have peer access", ends, link_name(machine),
                     only);
}

/// Of a pair, or summed over a set's pairs. More is better.
struct Merit {
  int safety = 2;
  int links = 0;
  int weakest = INT_MAX;
  int total = 0;
  int on_one_node = 0;  ///< Some drivers call every path SYS, even within a NUMA node.

  auto operator<=>(const Merit&) const = default;
  Merit operator+(const Merit& other) const {
    return {std::min(safety, other.safety), links + other.links, std::min(weakest, other.weakest), total + other.total,
            on_one_node + other.on_one_node};
  }
};

Merit merit_of(const Machine& machine, GpuPair pair, int set_size) {
  constexpr int kLinkStrength = 10;  // Above that of any PCIe path.
  constexpr double kMaxWidth = 10'000;
  const DevicePath path = machine.path(pair.first, pair.second);
  const std::optional<bool> safe = is_safe(machine, pair, set_size);
  const bool linked = is_linked(machine, pair) == true;
  const double width = machine.uses_rocm ? path.xgmi_gbs.value_or(0) : path.nvlink_lanes.value_or(0);
  const int nearness = path.pcie ? 1 + static_cast<int>(PciePath::kSystem) - static_cast<int>(*path.pcie) : 0;
  const int strength = linked ? kLinkStrength + static_cast<int>(std::min(width, kMaxWidth)) : nearness;
  const topology::Placement& a = machine.gpus[pair.first].placement;
  const topology::Placement& b = machine.gpus[pair.second].placement;
  const bool on_one_node = a.numa_node ? a.numa_node == b.numa_node : !a.cpus.empty() && a.cpus == b.cpus;
  return {!safe ? 1 : *safe ? 2 : 0, linked ? 1 : 0, strength, strength, on_one_node ? 1 : 0};
}

/// Works on places in the list of candidates. Of equal sets, it keeps the first.
class Search {
 public:
  Search(const Machine& machine, const std::vector<int>& gpus, int count)
      : size_(static_cast<int>(gpus.size())), count_(count) {
    for (const int a : gpus) {
      for (const int b : gpus) pairs_.push_back(merit_of(machine, {a, b}, count));
    }
    try_all(0, {});
    for (int first = 0; first < size_ && !is_exhaustive(); ++first) grow_from(first);
  }

  const std::vector<int>& best() const { return best_; }
  bool is_exhaustive() const { return steps_left_ > 0; }

 private:
  void offer(const Merit& merit) {
    if (best_.empty() || merit > best_merit_) std::tie(best_, best_merit_) = std::tie(chosen_, merit);
  }

  void try_all(int first, const Merit& so_far) {
    const int wanted = count_ - static_cast<int>(chosen_.size());
    if (wanted == 0) return offer(so_far);
    for (int next = first; next + wanted <= size_ && steps_left_ > 0; ++next) {
      Merit merit = so_far;
      for (const int member : chosen_) merit = merit + pairs_[next * size_ + member];
      chosen_.push_back(next);
      steps_left_ -= static_cast<int>(chosen_.size());
      try_all(next + 1, merit);
      chosen_.pop_back();
    }
  }

  /// Adds the best neighbour each time, which finds the islands of a large machine.
  void grow_from(int next) {
    std::vector<std::optional<Merit>> towards_set(size_, Merit());
    Merit merit;
    for (chosen_.clear(); std::ssize(chosen_) < count_;) {
      chosen_.push_back(next);
      merit = merit + *std::exchange(towards_set[next], std::nullopt);
      for (int other = 0; other < size_; ++other) {
        if (towards_set[other]) towards_set[other] = *towards_set[other] + pairs_[next * size_ + other];
      }
      next = static_cast<int>(std::max_element(towards_set.begin(), towards_set.end()) - towards_set.begin());
    }
    offer(merit);
  }

  int size_;
  int count_;
  int steps_left_ = 20'000'000;  ///< Enough for any set of 22 GPUs.
  std::vector<Merit> pairs_;
  std::vector<int> chosen_;
  std::vector<int> best_;
  Merit best_merit_;
};

}  // namespace

SetVerdict judge_set(const Machine& machine, std::span<const int> gpus) {
  const std::vector<int> set(gpus.begin(), gpus.end());
  for (const int gpu : set) {
    const MachineGpu& facts = machine.gpus[gpu];
    const bool needs_no_peer = set.size() == 1 && facts.state == GpuState::kPresent;
    if (const char* handicap = handicap_of(facts); handicap != nullptr && !needs_no_peer) {
      return {set, false, fmt::format("GPU {} {}", gpu, handicap)};
    }
  }
  if (set.size() < 2) return {set, true, "one GPU needs no peer"};
  const std::vector<GpuPair> pairs = topology::pairs_of(set);
  const auto safety = [&](GpuPair pair) { return is_safe(machine, pair, set.size()); };
  for (const std::optional<bool> answer : {std::optional(false), std::optional<bool>()}) {
    const auto culprit = std::ranges::find(pairs, answer, safety);
    if (culprit != pairs.end()) return {set, answer, explain(machine, *culprit, set.size()), *culprit};
  }
  if (is_linked(machine, pairs[0]) == true) {
    return {set, true, fmt::format("{} joins {}", link_name(machine), set.size() == 2 ? "them" : "every pair")};
  }
  return {set, true, "the driver offers peer access between them, though over PCIe it can be offered and still hang"};
}

Result<Pick> pick_gpus(const Machine& machine, std::span<const int> candidates, int count) {
  std::vector<int> usable(candidates.begin(), candidates.end());
  std::ranges::sort(usable);
  std::erase_if(usable, [&](int gpu) { return handicap_of(machine.gpus[gpu]) != nullptr; });
  if (count < 1 || count > std::ssize(usable)) {
    return invalid_argument("--pick is {}, but the number of whole GPUs to choose from is {}", count, usable.size());
  }
  const Search search(machine, usable, count);
  std::vector<int> chosen;
  for (const int place : search.best()) chosen.push_back(usable[place]);
  std::ranges::sort(chosen);
  return Pick{judge_set(machine, chosen), search.is_exhaustive()};
}

Result<std::vector<int>> parse_gpus(const Machine& machine, std::string_view list) {
  std::vector<int> gpus;
  for (const std::string_view item : split(list, ',')) {
    const std::size_t dash = item.find('-');
    const std::optional<int> first = parse_number<int>(item.substr(0, dash));
    const std::optional<int> last = dash == std::string_view::npos ? first : parse_number<int>(item.substr(dash + 1));
    if (!first || last < first)
      return invalid_argument("--gpus has '{}', which is no number or range, as in 0,1,4-7", item);
    if (machine.gpus.empty()) return invalid_argument("--gpus names GPU {}, but no GPU is listed", *last);
    if (*last >= std::ssize(machine.gpus)) {
      return invalid_argument("--gpus names GPU {}, but the last one listed is GPU {}", *last, machine.gpus.size() - 1);
    }
    for (int gpu = *first; gpu <= *last; ++gpu) {
      if (std::ranges::count(gpus, gpu) > 0) return invalid_argument("--gpus names GPU {} twice", gpu);
      gpus.push_back(gpu);
    }
  }
  if (gpus.empty()) return invalid_argument("--gpus names no GPU; give a list such as 0,1,4-7");
  return gpus;
}

}  // namespace rw::tool::topo
