// The schedule generators. All keep the same bits: operands travel raw, or as an unrounded running result, and each
// element is folded in rank order in one place.
#pragma once

#include "algorithms/layout.hpp"
#include "algorithms/schedule.hpp"
#include "util/settings.hpp"

namespace rw::algorithms {

/// The rank whose schedule is generated, and the communicator's size.
struct RankInfo {
  int rank = 0;
  int size = 1;
};

/// A collective that lacks `algorithm` gets its one-shot schedule.
Schedule all_reduce_schedule(Algorithm algorithm, RankInfo self);
Schedule reduce_schedule(Algorithm algorithm, RankInfo self, int root);
Schedule broadcast_schedule(Algorithm algorithm, RankInfo self, int root);

/// For ranks that can all reach each other's buffers, and have all said that those are ready.
Schedule direct_all_reduce_schedule(RankInfo self);

Schedule all_gather_schedule(RankInfo self);
Schedule ring_all_gather_schedule(RankInfo self);
Schedule all_gather_around(RankInfo self, const std::vector<int>& ring);
Schedule reduce_scatter_schedule(RankInfo self);
Schedule all_to_all_schedule(RankInfo self);
Schedule gather_schedule(RankInfo self, int root);
Schedule scatter_schedule(RankInfo self, int root);
Schedule send_schedule(int peer);
Schedule receive_schedule(int peer);

// Schedules for hosts with several ranks. What a host's ranks all need enters it once, and what they all contribute
// leaves it as one running result.

Schedule host_chain_all_reduce_schedule(RankInfo self, const HostChain& chain);
Schedule host_chain_reduce_scatter_schedule(RankInfo self, const HostChain& chain);
Schedule hierarchical_all_reduce_schedule(RankInfo self, const Groups& hosts);
Schedule hierarchical_all_gather_schedule(RankInfo self, const Groups& hosts);
Schedule hierarchical_broadcast_schedule(Algorithm algorithm, RankInfo self, const Groups& hosts, int root);

// Schedules for ranks that do not all share a cable. They pass data on from rank to rank, so that it crosses each cable
// once, where sending it to everyone through relays would repeat it on the cables near its owner.

Schedule cabled_all_reduce_schedule(RankInfo self, const Layout& layout);
Schedule cabled_all_gather_schedule(RankInfo self, const Layout& layout);
Schedule cabled_broadcast_schedule(RankInfo self, const Layout& layout, int root);

/// Adds in the order of the ring, and so is only for `reduction=fastest`. `ring` is the ranks in cable order.
Schedule ring_all_reduce_schedule(RankInfo self, const std::vector<int>& ring);

}  // namespace rw::algorithms
