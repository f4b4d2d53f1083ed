#include "algorithms/schedule_cache.hpp"

#include <limits>
#include <set>

#include "algorithms/generate.hpp"
#include "algorithms/traffic.hpp"

namespace rw::algorithms {
namespace {

constexpr std::array kAlgorithms = {Algorithm::kOneShot, Algorithm::kTwoShot, Algorithm::kTree, Algorithm::kChain};

/// Below this, more hops take longer than their smaller traffic saves. It takes 20 µs at 100 Gb/s.
constexpr std::size_t kMinLargeBytes = 256 * 1024;

/// With more hosts, a ring's all-gather is within an eighth of the least traffic, and needs far fewer links.
constexpr std::size_t kMaxGatheringHosts = 8;

/// No accumulator is more times as wide as its element.
constexpr std::size_t kMaxWidening = 8;

/// The widest running results with which `traffic(widening)` is still below `rival`; 0 if it never is.
std::size_t widest_below(Traffic rival, const auto& traffic) {
  std::size_t widening = kMaxWidening;
  while (widening != 0 && traffic(widening) >= rival) widening /= 2;
  return widening;
}

/// Against the chain of ranks, lanes share the load among the rails, and the result enters each host only once.
bool beats_chain_of_ranks(const HostChain& chain) { return chain.lanes > 1 || chain.runs.size() > chain.hosts.size(); }

/// The size at which two-shot's smaller traffic pays for its second hop. Found with `rankwire bench` under each
/// RANKWIRE_SCHEDULE; docs/performance.md has the method.
std::size_t one_shot_limit(int size, const Fabric& fabric) {
  // Between two ranks both algorithms move the same bytes; only shared memory gains, from folding in the slot.
  if (size == 1 || (size == 2 && !fabric.all_mapped)) return std::numeric_limits<std::size_t>::max();
  const bool hops_are_dear = fabric.crowded || !fabric.all_mapped;
  return (hops_are_dear ? 32 * 1024 : fabric.one_shot_bytes) / (size - 1);
}

}  // namespace

std::vector<int> ScheduleCache::regular_peers(RankInfo self, const Fabric& fabric) {
  const auto [rank, size] = self;
  std::set<int> peers = {(rank + 1) % size, (rank + size - 1) % size};
  for (int peer = 0; peer < size && size <= kMaxMeshRanks; ++peer) peers.insert(peer);
  const auto add_peers_of = [&](const Schedule& schedule) {
    for (const Step& step : schedule.steps) {
      if (step.action == Action::kSend || step.action == Action::kReceive) peers.insert(step.peer);
      for (const Range& operand : step.operands) {
        if (operand.place == Place::kInbox) peers.insert(operand.peer);
      }
    }
  };
  add_peers_of(all_reduce_schedule(Algorithm::kTree, self));
  if (size > kMaxMeshRanks && fabric.layout.is_hierarchical()) {
    const HostChain chain(fabric.layout, fabric.any_order);
    if (beats_chain_of_ranks(chain)) add_peers_of(host_chain_all_reduce_schedule(self, chain));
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
  if (fabric_.layout.is_hierarchical()) follow_hosts();
  if (fabric_.layout.has_relays()) follow_cables();
}

void ScheduleCache::follow_hosts() {
  const RankInfo self{rank_, size_};
  const Layout& layout = fabric_.layout;
  const HostChain chain(layout, fabric_.any_order);
  const bool is_mesh = size_ <= kMaxMeshRanks;
  if (!is_mesh && chain.hosts.size() > kMaxGatheringHosts) {
    std::vector<int> ring;
    for (const std::vector<int>& ranks : chain.hosts) ring.insert(ring.end(), ranks.begin(), ranks.end());
    if (!std::ranges::is_sorted(ring)) large_all_gather_ = {all_gather_around(self, ring), kMinLargeBytes};
  } else if (!layout.has_relays()) {
    large_all_gather_ = {hierarchical_all_gather_schedule(self, chain.hosts), kMinLargeBytes};
  }

  // From here on, filling the pipeline takes less time than one crossing of the whole message.
  const std::size_t hops = chain.runs.size() + chain.hosts.size() - 2;
  const std::size_t min_bytes = std::max(kMinLargeBytes, (hops - 1) * chain.lanes * fabric_.slot_bytes);
  host_chain_reduce_scatter_ = {host_chain_reduce_scatter_schedule(self, chain), min_bytes,
                                widest_below(reduce_scatter_traffic(layout), [&](std::size_t widening) {
                                  return host_chain_reduce_scatter_traffic(layout, chain, widening);
                                })};

  if (fabric_.forced != Algorithm::kAuto) return;
  if (!is_mesh) {
    if (beats_chain_of_ranks(chain))
      host_chain_all_reduce_ = {host_chain_all_reduce_schedule(self, chain), fabric_.slot_bytes / size_ + 1,
                                kMaxWidening};
    return;
  }
  if (!layout.has_relays()) large_all_reduce_ = {hierarchical_all_reduce_schedule(self, chain.hosts), kMinLargeBytes};
  host_chain_all_reduce_ = {host_chain_all_reduce_schedule(self, chain), min_bytes,
                            widest_below(hierarchical_all_reduce_traffic(layout), [&](std::size_t widening) {
                              return host_chain_all_reduce_traffic(layout, chain, widening);
                            })};
}

void ScheduleCache::follow_cables() {
  const RankInfo self{rank_, size_};
  const Layout& layout = fabric_.layout;
  all_reduce_[index(Algorithm::kTwoShot)] = cabled_all_reduce_schedule(self, layout);
  all_gather_ = cabled_all_gather_schedule(self, layout);
  if (const std::vector<int> ring = layout.ring();
      !ring.empty() && fabric_.any_order && fabric_.forced == Algorithm::kAuto) {
    large_all_reduce_ = {ring_all_reduce_schedule(self, ring), kMinLargeBytes};
    host_chain_all_reduce_ = {};
  }
}

const ScheduleCache::Rooted& ScheduleCache::build_rooted(int root) const {
  const RankInfo self{rank_, size_};
  const Layout& layout = fabric_.layout;
  auto rooted = std::make_unique<Rooted>(Rooted{
      {}, {}, gather_schedule(self, root), scatter_schedule(self, root), send_schedule(root), receive_schedule(root)});
  for (const Algorithm algorithm : kAlgorithms) {
    rooted->reduce[index(algorithm)] = reduce_schedule(algorithm, self, root);
    Schedule& broadcast = rooted->broadcast[index(algorithm)];
    const bool passes_on = algorithm == Algorithm::kTree || algorithm == Algorithm::kChain;
    if (passes_on && layout.has_relays()) {
      broadcast = cabled_broadcast_schedule(self, layout, root);
    } else if (passes_on && layout.is_hierarchical()) {
      broadcast = hierarchical_broadcast_schedule(algorithm, self, layout.hosts(), root);
    } else {
      broadcast = broadcast_schedule(algorithm, self, root);
    }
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
