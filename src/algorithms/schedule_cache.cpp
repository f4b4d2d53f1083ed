#include "algorithms/schedule_cache.hpp"

#include <limits>
#include <set>

#include "algorithms/generate.hpp"

namespace rw::algorithms {
namespace {

constexpr std::array kAlgorithms = {Algorithm::kOneShot, Algorithm::kTwoShot, Algorithm::kTree, Algorithm::kChain};

/// The size at which two-shot's smaller traffic pays for its second hop. Found with `rankwire bench` under each
/// RANKWIRE_SCHEDULE; docs/performance.md has the method.
std::size_t one_shot_limit(int size, const Fabric& fabric) {
  // Between two ranks both algorithms move the same bytes; only shared memory gains, from folding in the slot.
  if (size == 1 || (size == 2 && !fabric.all_mapped)) return std::numeric_limits<std::size_t>::max();
  const bool hops_are_dear = fabric.crowded || !fabric.all_mapped;
  return (hops_are_dear ? 32 * 1024 : fabric.one_shot_bytes) / (size - 1);
}

}  // namespace

std::vector<int> ScheduleCache::regular_peers(RankInfo self) {
  const auto [rank, size] = self;
  std::set<int> peers = {(rank + 1) % size, (rank + size - 1) % size};
  for (int peer = 0; peer < size && size <= kMaxMeshRanks; ++peer) peers.insert(peer);
  for (const Step& step : all_reduce_schedule(Algorithm::kTree, self).steps) {
    if (step.action == Action::kSend) peers.insert(step.peer);
  }
  peers.erase(rank);
  return {peers.begin(), peers.end()};
}

ScheduleCache::ScheduleCache(RankInfo self, Fabric fabric)
    : rank_(self.rank),
      size_(self.size),
      fabric_(std::move(fabric)),
      one_shot_bytes_(one_shot_limit(self.size, fabric_)),
      direct_all_reduce_(direct_all_reduce_schedule(self)),
      all_gather_(size_ > kMaxMeshRanks ? ring_all_gather_schedule(self) : all_gather_schedule(self)),
      reduce_scatter_(reduce_scatter_schedule(self)),
      all_to_all_(all_to_all_schedule(self)),
      rooted_(self.size) {
  for (const Algorithm algorithm : kAlgorithms) all_reduce_[index(algorithm)] = all_reduce_schedule(algorithm, self);
  for (int root = 0; root < size_ && size_ <= kMaxMeshRanks; ++root) build_rooted(root);

  const Layout& layout = fabric_.layout;
  if (layout.empty()) return;
  all_reduce_[index(Algorithm::kTwoShot)] = cabled_all_reduce_schedule(self, layout);
  all_gather_ = cabled_all_gather_schedule(self, layout);
  if (const std::vector<int> ring = layout.ring();
      !ring.empty() && fabric_.any_order && fabric_.forced == Algorithm::kAuto) {
    ring_all_reduce_ = ring_all_reduce_schedule(self, ring);
    min_ring_bytes_ = kMinRingBytes;
  }
}

const ScheduleCache::Rooted& ScheduleCache::build_rooted(int root) const {
  const RankInfo self{rank_, size_};
  auto rooted = std::make_unique<Rooted>(Rooted{
      {}, {}, gather_schedule(self, root), scatter_schedule(self, root), send_schedule(root), receive_schedule(root)});
  for (const Algorithm algorithm : kAlgorithms) {
    rooted->reduce[index(algorithm)] = reduce_schedule(algorithm, self, root);
    const bool follows_cables =
        !fabric_.layout.empty() && (algorithm == Algorithm::kTree || algorithm == Algorithm::kChain);
    rooted->broadcast[index(algorithm)] = follows_cables ? cabled_broadcast_schedule(self, fabric_.layout, root)
                                                         : broadcast_schedule(algorithm, self, root);
  }
  return *(rooted_[root] = std::move(rooted));
}

/// A chain spreads a large message's work over all ranks, where one-shot leaves it all to the root.
Algorithm ScheduleCache::reduce_algorithm(std::size_t bytes) const {
  if (fabric_.forced != Algorithm::kAuto) return fabric_.forced;
  if (size_ > kMaxFlatRanks) return fits_tree(bytes) ? Algorithm::kTree : Algorithm::kChain;
  return size_ > 2 && bytes / size_ > fabric_.slot_bytes ? Algorithm::kChain : Algorithm::kOneShot;
}

Algorithm ScheduleCache::broadcast_algorithm(std::size_t bytes) const {
  if (fabric_.forced != Algorithm::kAuto) return fabric_.forced;
  if (size_ > 2 && bytes / size_ > fabric_.slot_bytes) return Algorithm::kChain;
  return size_ > kMaxFlatRanks || bytes > one_shot_bytes_ ? Algorithm::kTree : Algorithm::kOneShot;
}

}  // namespace rw::algorithms
