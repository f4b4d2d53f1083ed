#include "algorithms/layout.hpp"

#include <algorithm>
#include <utility>

namespace rw::algorithms {
namespace {

std::vector<int> ranks_on(const Layout& layout, int host) {
  std::vector<int> ranks;
  for (int rank = 0; rank < std::ssize(layout.host_of); ++rank) {
    if (layout.host_of[rank] == host) ranks.push_back(rank);
  }
  return ranks;
}

/// The rank that takes `owner`'s data into a host. It has the owner's local rank, modulo that host's count of ranks.
int entry_rank(const Layout& layout, int owner, int host) {
  const std::vector<int> ranks = ranks_on(layout, host);
  const auto place = std::count(layout.host_of.begin(), layout.host_of.begin() + owner, layout.host_of[owner]);
  return ranks[place % ranks.size()];
}

}  // namespace

Groups Layout::hosts() const {
  Groups ranks(host_of.empty() ? 0 : *std::max_element(host_of.begin(), host_of.end()) + 1);
  for (int rank = 0; rank < std::ssize(host_of); ++rank) ranks[host_of[rank]].push_back(rank);
  return ranks;
}

int Layout::source(int owner, int rank, int choice) const {
  const int home = host_of[owner];
  const int host = host_of[rank];
  if (const int own_entry = entry_rank(*this, owner, host); own_entry != rank) return own_entry;
  std::vector<int> nearest = {home};
  for (int other = 0; other < std::ssize(hops); ++other) {
    if (other == host || other == home || hops[home][other] + hops[other][host] != hops[home][host]) continue;
    if (hops[other][host] < hops[nearest[0]][host]) nearest.clear();
    if (nearest.empty() || hops[other][host] == hops[nearest[0]][host]) nearest.push_back(other);
  }
  return entry_rank(*this, owner, nearest[choice % nearest.size()]);
}

int Layout::depth(int owner, int rank, int choice) const {
  return rank == owner ? 0 : 1 + depth(owner, source(owner, rank, choice), choice);
}

std::vector<int> Layout::ring() const {
  std::vector<int> order;
  for (int host = 0, previous = -1; has_relays() && (order.empty() || host != 0);) {
    const std::vector<int>& distances = hops[host];
    if (std::count(distances.begin(), distances.end(), 1) != 2) return {};
    for (const int rank : ranks_on(*this, host)) order.push_back(rank);
    int next = 0;
    while (distances[next] != 1 || next == previous) ++next;
    previous = std::exchange(host, next);
  }
  return order.size() == host_of.size() ? order : std::vector<int>();
}

HostChain::HostChain(const Layout& layout, bool any_order) : hosts(layout.hosts()), runs(any_order ? hosts : Groups()) {
  for (int rank = 0; rank < std::ssize(layout.host_of) && !any_order; ++rank) {
    if (rank == 0 || layout.host_of[rank] != layout.host_of[rank - 1]) runs.emplace_back();
    runs.back().push_back(rank);
  }
  lanes = static_cast<int>(std::ranges::min_element(runs, {}, std::ranges::size)->size());
  for (int run = static_cast<int>(runs.size()) - 1; run >= 0; --run) {
    if (runs[run].back() == hosts[layout.host_of[runs[run].back()]].back()) way_back.push_back(run);
  }
}

}  // namespace rw::algorithms
