// The CPU side of a plan: which cores each rank may keep busy, and the sizes at which a call changes its method.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

namespace rw::plan {

struct PlanInputs;

/// More threads than this would each get too little of a chunk to pay for its hand-over.
inline constexpr std::size_t kMaxThreads = 16;

/// A rank's part of its machine.
struct CpuShare {
  /// One CPU of each core that it may use for large messages, the caller's included. No two ranks have the same core.
  std::vector<int> cpus;
  bool is_rationed = false;  ///< It is under a CPU quota that is too small for the ranks that share it.
  std::size_t cores = 0;     ///< How many were left for it, before any limit on its threads.
};

/// The shares of the ranks that run on the same kernel as `rank`. With relays, each rank has a second busy thread.
std::map<int, CpuShare> share_cpus(const PlanInputs& inputs, int rank, bool has_relays);

/// Whether some machine, or some cgroup's quota, has more busy threads than CPUs for them.
bool is_crowded(const PlanInputs& inputs, bool has_relays);

/// For calls on shared memory. They are the same on all of a communicator's ranks, and change no bit of a result.
struct Thresholds {
  /// An all-reduce is a one-shot up to here, counting all that a rank receives.
  std::size_t one_shot_bytes = 0;
  /// Below this, the copies that a direct all-reduce saves cost less than its exchange of offers.
  std::size_t min_direct_bytes = 0;
  /// Above this, the CPU's own prefetching keeps the fold busier than fetching the whole operand first.
  std::size_t max_owned_bytes = 0;
  /// Above this, much of a peer's input has left the cache before the peer rewrites it, and claiming gains nothing.
  std::size_t max_claimed_bytes = 0;
  /// Above this, a slot that has been copied out is not claimed.
  std::size_t max_claimed_copy_bytes = SIZE_MAX;
  /// Large enough to hide the hand-over between cores, and small enough to stay in their caches. A slot has this much
  /// for each of a rank's threads.
  std::size_t chunk_bytes = 64 << 10;
};

Thresholds derive_thresholds(const PlanInputs& inputs, std::span<const int> members, bool crowded);

}  // namespace rw::plan
