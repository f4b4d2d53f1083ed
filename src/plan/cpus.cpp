#include "plan/cpus.hpp"

#include <algorithm>
#include <climits>
#include <set>

#include "plan/inputs.hpp"

namespace rw::plan {
namespace {

/// The EPYC's, on which the thresholds were measured. They also stand in for sizes that a host does not tell.
constexpr std::size_t kUsualL1Bytes = 32 << 10;
constexpr std::size_t kUsualLastCacheBytes = 32 << 20;
constexpr std::size_t kZen5L1Bytes = 48 << 10;

/// The ranks that run on one kernel.
class KernelRanks {
 public:
  KernelRanks(const PlanInputs& inputs, bool has_relays) : inputs_(inputs), threads_each_(has_relays ? 2 : 1) {}

  KernelRanks& add_those_beside(int rank) {
    for (int other = 0; other < std::ssize(inputs_.ranks); ++other) {
      if (inputs_.host_info_of(other).kernel == inputs_.host_info_of(rank).kernel) add(other);
    }
    return *this;
  }

  void add(int rank) {
    ranks_.push_back(rank);
    cpus_.insert(inputs_.ranks[rank].cpus.begin(), inputs_.ranks[rank].cpus.end());
    for (const topology::system::CpuQuota& quota : inputs_.ranks[rank].quotas) ++ranks_in_cgroup_[quota.cgroup];
  }

  std::size_t busy_cpus() const { return std::min(ranks_.size(), cpus_.size()); }

  bool is_crowded() const {
    return ranks_.size() * threads_each_ > cpus_.size() ||
           std::ranges::any_of(ranks_, [&](int rank) { return is_rationed(rank); });
  }

  std::map<int, CpuShare> shares() const {
    std::map<int, CpuShare> shares;
    const std::map<int, std::vector<int>> cores_of = share_cores();
    // A rank that got no core still runs, on any of those that it may use.
    std::set<int> disturbed;
    for (const int rank : ranks_) {
      if (cores_of.at(rank).empty()) disturbed.merge(allowed_cores(rank));
    }
    for (const int rank : ranks_) {
      std::set<int> unused(cores_of.at(rank).begin(), cores_of.at(rank).end());
      std::vector<int> cpus;
      for (const int cpu : inputs_.ranks[rank].cpus) {
        const int core = inputs_.host_info_of(rank).cores.core(cpu);
        if (unused.erase(core) != 0 && !disturbed.contains(core)) cpus.push_back(cpu);
      }
      const std::size_t busy = std::max(std::min(cpus.size(), paid_threads(rank)), threads_each_);
      const std::size_t threads = std::min({busy - threads_each_ + 1, inputs_.ranks[rank].max_threads, kMaxThreads});
      const std::size_t cores = cpus.size();
      cpus.resize(std::min(cores, threads));
      shares[rank] = {std::move(cpus), is_rationed(rank), cores};
    }
    return shares;
  }

 private:
  /// How many threads the rank's part of its tightest quota keeps running.
  std::size_t paid_threads(int rank) const {
    double threads = INT_MAX;
    for (const topology::system::CpuQuota& quota : inputs_.ranks[rank].quotas) {
      const bool can_run_out = quota.cpus < static_cast<double>(cpus_.size());
      if (can_run_out) threads = std::min(threads, quota.cpus / ranks_in_cgroup_.at(quota.cgroup));
    }
    return threads > 0 ? static_cast<std::size_t>(threads) : 0;
  }

  bool is_rationed(int rank) const { return paid_threads(rank) < threads_each_; }

  std::set<int> allowed_cores(int rank) const {
    std::set<int> cores;
    for (const int cpu : inputs_.ranks[rank].cpus) cores.insert(inputs_.host_info_of(rank).cores.core(cpu));
    return cores;
  }

  /// Gives each core to one of the ranks that may use it, as evenly as their masks allow. A rank gets neighbouring
  /// cores, which tend to share a cache.
  std::map<int, std::vector<int>> share_cores() const {
    std::map<int, std::vector<int>> users_of_core;
    std::map<int, std::vector<int>> cores_of;
    for (const int rank : ranks_) {
      cores_of[rank] = {};
      for (const int core : allowed_cores(rank)) users_of_core[core].push_back(rank);
    }
    // The least contested cores go first, so that the others can even the shares out.
    std::map<std::pair<std::size_t, std::vector<int>>, std::vector<int>> cores_by_users;
    for (const auto& [core, users] : users_of_core) cores_by_users[{users.size(), users}].push_back(core);
    for (const auto& [key, cores] : cores_by_users) {
      const std::vector<int>& users = key.second;
      std::map<int, std::size_t> gains;
      for (std::size_t left = cores.size(); left > 0; --left)
        ++gains[std::ranges::min(users, {}, [&](int rank) { return cores_of[rank].size() + gains[rank]; })];
      auto next = cores.begin();
      for (const auto& [rank, gain] : gains) {
        for (std::size_t i = 0; i < gain; ++i) cores_of[rank].push_back(*next++);
      }
    }
    return cores_of;
  }

  const PlanInputs& inputs_;
  std::size_t threads_each_;
  std::vector<int> ranks_;
  std::set<int> cpus_;
  std::map<std::uint64_t, int> ranks_in_cgroup_;
};

}  // namespace

std::map<int, CpuShare> share_cpus(const PlanInputs& inputs, int rank, bool has_relays) {
  return KernelRanks(inputs, has_relays).add_those_beside(rank).shares();
}

bool is_crowded(const PlanInputs& inputs, bool has_relays) {
  std::map<std::string, KernelRanks> kernels;
  for (int rank = 0; rank < std::ssize(inputs.ranks); ++rank)
    kernels.try_emplace(inputs.host_info_of(rank).kernel, inputs, has_relays).first->second.add(rank);
  return std::ranges::any_of(kernels, [](const auto& entry) { return entry.second.is_crowded(); });
}

/// The first member's host decides. Where members are on other hosts too, no threshold but max_owned_bytes is used.
Thresholds derive_thresholds(const PlanInputs& inputs, std::span<const int> members, bool crowded) {
  const topology::system::Cores& cores = inputs.host_info_of(members[0]).cores;
  // Virtual machines may report nonsense.
  const std::size_t l1 =
      cores.l1_bytes != 0 ? std::clamp<std::size_t>(cores.l1_bytes, 16 << 10, 64 << 10) : kUsualL1Bytes;
  const std::size_t last_cache = cores.last_cache_bytes != 0 ? cores.last_cache_bytes : kUsualLastCacheBytes;
  const std::size_t ranks_per_cache =
      KernelRanks(inputs, false).add_those_beside(members[0]).busy_cpus() / std::max(cores.last_caches, 1);

  // A core with a larger L1 also has more lines in flight, so it moves more in the time of the hop that one-shot saves.
  // Staging is cheap for as long as an input and an output fit L1.
  Thresholds thresholds{.one_shot_bytes = l1 / 16, .min_direct_bytes = l1 / 2};
  if (cores.claiming_pays) {
    // Zen 5 moves lines so fast that a hand-over costs as much as 8 KiB, and its long copies need no claims.
    if (l1 == kZen5L1Bytes) {
      thresholds.one_shot_bytes = l1 / 6;
      thresholds.chunk_bytes *= 4;
      thresholds.max_claimed_copy_bytes = l1;
    }
    thresholds.max_claimed_bytes = last_cache / std::max<std::size_t>(ranks_per_cache, 2);
  } else {
    thresholds.max_owned_bytes = l1 / 8;
    // With no claims to make, a direct all-reduce pays sooner.
    if (!crowded) thresholds.min_direct_bytes = std::min(thresholds.min_direct_bytes, 2048 * members.size());
  }
  return thresholds;
}

}  // namespace rw::plan
