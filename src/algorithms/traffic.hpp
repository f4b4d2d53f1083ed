// What the reductions put on the network, so that the lightest can be chosen.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>

#include "algorithms/layout.hpp"

namespace rw::algorithms {

/// In a unit that depends only on the count of ranks. The lighter of two has less on its busiest link, or else in all.
struct Traffic {
  std::int64_t busiest = 0;  ///< One direction of a cable if there are relays, and else of a host's ports.
  std::int64_t total = 0;

  auto operator<=>(const Traffic&) const = default;
};

Traffic reduce_scatter_traffic(const Layout& layout);

/// With relays, that of the cabled all-reduce.
Traffic hierarchical_all_reduce_traffic(const Layout& layout);

/// A running result is `widening` times as large as the elements.
Traffic host_chain_all_reduce_traffic(const Layout& layout, const HostChain& chain, std::size_t widening);
Traffic host_chain_reduce_scatter_traffic(const Layout& layout, const HostChain& chain, std::size_t widening);

}  // namespace rw::algorithms
