#pragma once

#include <vector>

namespace rw::algorithms {

/// Where a communicator's ranks are, if some of them reach each other only through relays. Otherwise it is empty.
struct Layout {
  std::vector<int> host_of = {};            ///< By rank. Hosts count from 0.
  std::vector<std::vector<int>> hops = {};  ///< How many rails lie between two hosts.

  bool empty() const { return host_of.empty(); }

  /// The rank that passes `owner`'s data on to `rank`, so that it crosses each cable once. Where two ways are equally
  /// short, `choice` picks one.
  int source(int owner, int rank, int choice) const;

  /// How many ranks that data passes through on its way, `rank` included.
  int depth(int owner, int rank, int choice) const;

  /// The ranks in the order of the cables, if those form a ring; else nothing.
  std::vector<int> ring() const;
};

}  // namespace rw::algorithms
