// Schedules for ranks that do not all share a cable. They pass data on from rank to rank, so that it crosses each cable
// once, where sending it to everyone through relays would repeat it on the cables near its owner.
#pragma once

#include "algorithms/generate.hpp"
#include "algorithms/layout.hpp"

namespace rw::algorithms {

Schedule cabled_all_reduce_schedule(RankInfo self, const Layout& layout);
Schedule cabled_all_gather_schedule(RankInfo self, const Layout& layout);
Schedule cabled_broadcast_schedule(RankInfo self, const Layout& layout, int root);

/// Adds in the order of the ring, and so is only for `reduction=fastest`. `ring` is the ranks in cable order.
Schedule ring_all_reduce_schedule(RankInfo self, const std::vector<int>& ring);

}  // namespace rw::algorithms
