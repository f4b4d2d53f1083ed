#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "schedule/generate.hpp"
#include "schedule/layout.hpp"

namespace rw {

/// What the choice of a shape may depend on. All ranks hold the same, so all choose alike.
struct Fabric {
  std::size_t slot_bytes = 0;
  bool all_mapped = true;  ///< Every link is shared memory.
  bool crowded = false;    ///< Some host has more ranks than CPUs.
  Shape forced = Shape::kAuto;
  bool any_order = false;  ///< `reduction=fastest`.
  Layout layout = {};
  /// Below this, the copies that a direct all-reduce saves cost less than its exchange of offers.
  std::size_t least_direct_bytes = 16 * 1024;
};

/// All of one rank's schedules, and the choice between them. They are built at start-up, except that a large
/// communicator builds those for a root or a peer when they are first used.
class Catalog {
 public:
  /// Above this, a rank should not need a link to every other.
  static constexpr int kMostMeshRanks = 64;

  /// The peers that all-reduce, all-gather and barrier need when no shape is forced, in ascending order.
  static std::vector<int> regular_peers(Seat seat);

  Catalog(Seat seat, Fabric fabric);

  const Schedule& all_reduce(std::size_t bytes) const {
    return bytes >= least_ring_bytes_ ? ring_all_reduce_ : all_reduce_[index(all_reduce_shape(bytes))];
  }
  const Schedule& reduce(std::size_t bytes, int root) const { return rooted(root).reduce[index(reduce_shape(bytes))]; }
  const Schedule& broadcast(std::size_t bytes, int root) const {
    return rooted(root).broadcast[index(broadcast_shape(bytes))];
  }
  const Schedule& all_gather() const { return all_gather_; }
  const Schedule& reduce_scatter() const { return reduce_scatter_; }
  const Schedule& all_to_all() const { return all_to_all_; }
  const Schedule& gather(int root) const { return rooted(root).gather; }
  const Schedule& scatter(int root) const { return rooted(root).scatter; }
  const Schedule& send(int peer) const { return rooted(peer).send; }
  const Schedule& receive(int peer) const { return rooted(peer).receive; }

  /// The schedule for an all-reduce on rw_alloc buffers, or null where staging serves better. Ranks learn whether
  /// all have such buffers from each other's first message, so it only stands in for two-shot, where all pairs talk.
  const Schedule* direct_all_reduce(std::size_t bytes) const {
    const bool pays = fabric_.all_mapped && bytes >= fabric_.least_direct_bytes;
    return pays && all_reduce_shape(bytes) == Shape::kTwoShot ? &direct_all_reduce_ : nullptr;
  }

  /// Whether the all-reduce is a one-shot of a single chunk on shared memory.
  bool is_small_one_shot(std::size_t bytes) const {
    return fabric_.all_mapped && bytes <= fabric_.slot_bytes && all_reduce_shape(bytes) == Shape::kOneShot;
  }

  Shape all_reduce_shape(std::size_t bytes) const {
    if (fabric_.forced != Shape::kAuto) return fabric_.forced;
    if (size_ > kMostMeshRanks) return fits_tree(bytes) ? Shape::kTree : Shape::kChain;
    if (size_ > kMostFlatRanks && fits_tree(bytes)) return Shape::kTree;
    return bytes <= one_shot_bytes_ ? Shape::kOneShot : Shape::kTwoShot;
  }

 private:
  /// Up to here, talking to every peer at once beats log N hops.
  static constexpr int kMostFlatRanks = 16;

  /// Below this, a ring's 2N hops take longer than its smaller traffic saves.
  static constexpr std::size_t kLeastRingBytes = 256 * 1024;

  using ByShape = std::array<Schedule, kShapeNames.size() - 1>;
  struct Rooted {
    ByShape reduce;
    ByShape broadcast;
    Schedule gather;
    Schedule scatter;
    Schedule send;
    Schedule receive;
  };

  static std::size_t index(Shape shape) { return static_cast<std::size_t>(shape) - 1; }
  const Rooted& rooted(int root) const { return rooted_[root] ? *rooted_[root] : build_rooted(root); }
  const Rooted& build_rooted(int root) const;
  bool fits_tree(std::size_t bytes) const { return bytes <= fabric_.slot_bytes / size_; }
  Shape reduce_shape(std::size_t bytes) const;
  Shape broadcast_shape(std::size_t bytes) const;

  int rank_;
  int size_;
  Fabric fabric_;
  std::size_t one_shot_bytes_;
  std::size_t least_ring_bytes_ = SIZE_MAX;
  ByShape all_reduce_;
  Schedule ring_all_reduce_;
  Schedule direct_all_reduce_;
  Schedule all_gather_;
  Schedule reduce_scatter_;
  Schedule all_to_all_;
  mutable std::vector<std::unique_ptr<Rooted>> rooted_;
};

}  // namespace rw
