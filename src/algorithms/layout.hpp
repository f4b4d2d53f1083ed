#pragma once

#include <vector>

namespace rw::algorithms {

using Groups = std::vector<std::vector<int>>;

/// Where a communicator's ranks are. It is empty if they are all on one host.
struct Layout {
  std::vector<int> host_of = {};            ///< By rank. Hosts count from 0, in the order of their first ranks.
  std::vector<std::vector<int>> hops = {};  ///< How many rails lie between two hosts; empty if no pair needs a relay.

  bool has_relays() const { return !hops.empty(); }

  /// Each host's ranks.
  Groups hosts() const;

  /// Whether there are several hosts, and one of them has several ranks.
  bool is_hierarchical() const { return hosts().size() < host_of.size(); }

  /// The rank that passes `owner`'s data on to `rank`, so that it crosses each cable once. Where two ways are equally
  /// short, `choice` picks one.
  int source(int owner, int rank, int choice) const;

  /// How many ranks that data passes through on its way, `rank` included.
  int depth(int owner, int rank, int choice) const;

  /// The ranks in the order of the cables, if those form a ring; else nothing.
  std::vector<int> ring() const;
};

/// The way of a sum through the hosts. A *run* is adjacent ranks of one host, whose operands can be added there. The
/// work is split into *lanes*, and the j-th rank of each run folds lane j.
struct HostChain {
  /// If the sum may be in any order, each host is one run.
  HostChain(const Layout& layout, bool any_order);

  Groups hosts;
  Groups runs;
  int lanes;                  ///< As many as the shortest run has ranks.
  std::vector<int> way_back;  ///< The last run of each host, starting from the last of all.
};

}  // namespace rw::algorithms
