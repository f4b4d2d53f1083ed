#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "algorithms/generate.hpp"
#include "algorithms/layout.hpp"
#include "reduce/fold.hpp"

namespace rw::algorithms {

/// What the choice of an algorithm may depend on. All ranks hold the same, so all choose alike.
struct Fabric {
  std::size_t slot_bytes = 0;
  bool all_mapped = true;  ///< Every link is shared memory.
  bool crowded = false;    ///< Some host has more ranks than CPUs.
  Algorithm forced = Algorithm::kAuto;
  bool any_order = false;  ///< `reduction=fastest`.
  Layout layout = {};
  std::size_t min_direct_bytes = 16 * 1024;  ///< See plan::Thresholds, for the next too.
  std::size_t one_shot_bytes = 2 * 1024;
};

/// All of one rank's schedules, and the choice between them. They are built at start-up, except that a large
/// communicator builds those for a root or a peer when they are first used.
class ScheduleCache {
 public:
  /// Above this, a rank should not need a link to every other.
  static constexpr int kMaxMeshRanks = 64;

  /// The peers that all-reduce, barrier and a small all-gather need when no algorithm is forced, in ascending order.
  static std::vector<int> regular_peers(RankInfo self, const Fabric& fabric = {});

  ScheduleCache(RankInfo self, Fabric fabric);

  const Schedule& all_reduce(std::size_t bytes, rw_dtype type = RW_F32, rw_op op = RW_SUM) const {
    if (host_chain_all_reduce_.suits(bytes, type, op)) return host_chain_all_reduce_.schedule;
    return bytes >= large_all_reduce_.min_bytes ? large_all_reduce_.schedule
                                                : all_reduce_[index(all_reduce_algorithm(bytes))];
  }
  const Schedule& reduce(std::size_t bytes, int root) const {
    return rooted(root).reduce[index(reduce_algorithm(bytes))];
  }
  const Schedule& broadcast(std::size_t bytes, int root) const {
    return rooted(root).broadcast[index(broadcast_algorithm(bytes))];
  }
  /// For these two, `bytes` is the size of all blocks together.
  const Schedule& all_gather(std::size_t bytes = 0) const {
    return bytes >= large_all_gather_.min_bytes ? large_all_gather_.schedule : all_gather_;
  }
  const Schedule& reduce_scatter(std::size_t bytes, rw_dtype type, rw_op op) const {
    return host_chain_reduce_scatter_.suits(bytes, type, op) ? host_chain_reduce_scatter_.schedule : reduce_scatter_;
  }
  const Schedule& all_to_all() const { return all_to_all_; }
  const Schedule& gather(int root) const { return rooted(root).gather; }
  const Schedule& scatter(int root) const { return rooted(root).scatter; }
  const Schedule& send(int peer) const { return rooted(peer).send; }
  const Schedule& receive(int peer) const { return rooted(peer).receive; }

  /// The schedule for an all-reduce on rw_alloc buffers, or null where staging serves better. Ranks learn whether
  /// all have such buffers from each other's first message, so it only stands in for two-shot, where all pairs talk.
  const Schedule* direct_all_reduce(std::size_t bytes) const {
    const bool pays = fabric_.all_mapped && bytes >= fabric_.min_direct_bytes;
    return pays && all_reduce_algorithm(bytes) == Algorithm::kTwoShot ? &direct_all_reduce_ : nullptr;
  }

  /// Whether the all-reduce is a one-shot of a single chunk on shared memory.
  bool is_small_one_shot(std::size_t bytes) const {
    return fabric_.all_mapped && bytes <= fabric_.slot_bytes && all_reduce_algorithm(bytes) == Algorithm::kOneShot;
  }

  Algorithm all_reduce_algorithm(std::size_t bytes) const {
    if (fabric_.forced != Algorithm::kAuto) return fabric_.forced;
    if (size_ > kMaxMeshRanks) return fits_tree(bytes) ? Algorithm::kTree : Algorithm::kChain;
    if (size_ > kMaxFlatRanks && fits_tree(bytes)) return Algorithm::kTree;
    return bytes <= one_shot_bytes_ ? Algorithm::kOneShot : Algorithm::kTwoShot;
  }

 private:
  /// Up to here, talking to every peer at once beats log N hops.
  static constexpr int kMaxFlatRanks = 16;

  /// A schedule that has more hops than the usual one, and puts less on the network.
  struct ForLarge {
    Schedule schedule = {};
    std::size_t min_bytes = SIZE_MAX;
    std::size_t max_widening = 0;  ///< Where running results travel: how many times wider than elements they may be.

    bool suits(std::size_t bytes, rw_dtype type, rw_op op) const {
      return bytes >= min_bytes && reduce::accumulator_bytes(type, op) <= max_widening * reduce::kTypeBytes[type];
    }
  };

  using ByAlgorithm = std::array<Schedule, kAlgorithmNames.size() - 1>;
  struct Rooted {
    ByAlgorithm reduce;
    ByAlgorithm broadcast;
    Schedule gather;
    Schedule scatter;
    Schedule send;
    Schedule receive;
  };

  static std::size_t index(Algorithm algorithm) { return static_cast<std::size_t>(algorithm) - 1; }
  void follow_cables();
  void follow_hosts();
  const Rooted& rooted(int root) const { return rooted_[root] ? *rooted_[root] : build_rooted(root); }
  const Rooted& build_rooted(int root) const;
  bool fits_tree(std::size_t bytes) const { return bytes <= fabric_.slot_bytes / size_; }
  Algorithm reduce_algorithm(std::size_t bytes) const;
  Algorithm broadcast_algorithm(std::size_t bytes) const;

  int rank_;
  int size_;
  Fabric fabric_;
  std::size_t one_shot_bytes_;
  ByAlgorithm all_reduce_;
  ForLarge large_all_reduce_;
  ForLarge host_chain_all_reduce_;
  Schedule direct_all_reduce_;
  Schedule all_gather_;
  ForLarge large_all_gather_;
  Schedule reduce_scatter_;
  ForLarge host_chain_reduce_scatter_;
  Schedule all_to_all_;
  mutable std::vector<std::unique_ptr<Rooted>> rooted_;
};

}  // namespace rw::algorithms
