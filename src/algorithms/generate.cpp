#include "algorithms/generate.hpp"

#include <numeric>

#include "algorithms/builder.hpp"

namespace rw::algorithms {
namespace {

/// This rank's neighbours in a binomial tree. Positions count from the root, and a subtree's are consecutive.
struct Tree {
  struct Child {
    int rank;
    int distance;  ///< In positions, from us.
    int subtree;
  };

  Tree(const Builder& build, int root) {
    const int position = (build.rank - root + build.size) % build.size;
    int distance = 1;
    for (; distance < build.size && (position & distance) == 0; distance *= 2) {
      if (position + distance >= build.size) continue;
      children.push_back(
          {(build.rank + distance) % build.size, distance, std::min(distance, build.size - position - distance)});
      subtree += children.back().subtree;
    }
    parent = (build.rank - distance % build.size + build.size) % build.size;
  }

  int parent = 0;  ///< Meaningless at the root.
  int subtree = 1;
  std::vector<Child> children;
};

/// One-shot: everyone sends its array to everyone and folds all of them. One hop, and N - 1 arrays through each rank.
/// In place it is safe because a chunk has been sent before the fold overwrites it.
void one_shot_all_reduce(Builder& build) {
  for (const int peer : build.peers_upward()) build.send(peer, input());
  build.trail_by(1);
  build.fold(build.inboxes_and(input()), output());
}

/// Two-shot: each rank owns a slice, folds it, and returns the result. Two hops, and under two arrays through each
/// rank. The result goes back as a reply, which on shared memory travels in the slot that brought the operand: those
/// cache lines have to change hands anyway. Three sends await their replies at a time, fewer than a channel has slots.
void two_shot_all_reduce(Builder& build) {
  build.schedule.slices = build.size;
  for (const int peer : build.peers_upward()) build.send(peer, input(peer), Action::kSendKeepSlot);
  build.trail_by(1);
  build.fold(build.inboxes_and(input(build.rank)), output(build.rank)).replies = true;
  build.trail_by(1);
  for (const int peer : build.peers_downward()) build.receive(peer, output(peer), Action::kReceiveReply);
}

/// Tree: raw operands are gathered towards the root in log N hops, and the root folds them all. Partial sums on the
/// way would change the order of the additions. The messages grow with N, so this suits tiny arrays only.
void tree_reduce(Builder& build, int root) {
  build.schedule.width = build.size;
  const Tree tree(build, root);
  for (const Tree::Child& child : tree.children)
    build.receive(child.rank, scratch(child.distance)).width = child.subtree;
  if (build.rank == root) {
    std::vector<Range> operands(build.size);
    for (int peer = 0; peer < build.size; ++peer) {
      operands[peer] = peer == root ? input() : scratch((peer - root + build.size) % build.size);
    }
    build.fold(std::move(operands), output());
  } else if (tree.children.empty()) {
    build.send(tree.parent, input());
  } else {
    build.copy(input(), scratch());
    build.send(tree.parent, scratch()).width = tree.subtree;
  }
}

/// Spreads `source` from the root, the largest subtree first.
void tree_broadcast(Builder& build, int root, Range source) {
  const Tree tree(build, root);
  if (build.rank != root) build.receive(tree.parent, output());
  for (auto child = tree.children.rbegin(); child != tree.children.rend(); ++child) {
    build.send(child->rank, build.rank == root ? source : output());
  }
}

/// Chain: a running result passes from rank 0 to the last rank, which finishes it into `destination`. N hops, but
/// chunks follow each other down the line and each rank talks to two others.
void chain_reduce(Builder& build, Range destination) {
  build.schedule.has_partials = true;
  const bool last = build.rank == build.size - 1;
  if (build.rank == 0 && !last) {
    build.send(1, input());
    return;
  }
  Step& fold = build.fold(build.rank == 0 ? std::vector{input()} : std::vector{inbox(build.rank - 1), input()},
                          last ? destination : scratch());
  fold.resumes = build.rank > 1;
  fold.partial = !last;
  if (!last) build.send(build.rank + 1, scratch()).partial = true;
}

/// A chunk takes this many rounds to reach the end of the chain and come back. Neighbours differ by two, so no
/// channel has to hold more than three chunks.
int chain_round_trip(const Builder& build) { return 2 * (build.size - 1 - build.rank); }

void chain_all_reduce(Builder& build) {
  chain_reduce(build, output());
  build.trail_by(chain_round_trip(build));
  if (build.rank < build.size - 1) build.receive(build.rank + 1, output());
  if (build.rank > 0) build.send(build.rank - 1, output());
}

}  // namespace

Schedule all_reduce_schedule(Algorithm algorithm, RankInfo self) {
  Builder build(self);
  if (algorithm == Algorithm::kTwoShot) {
    two_shot_all_reduce(build);
  } else if (algorithm == Algorithm::kTree) {
    tree_reduce(build, 0);
    tree_broadcast(build, 0, output());
  } else if (algorithm == Algorithm::kChain) {
    chain_all_reduce(build);
  } else {
    one_shot_all_reduce(build);
  }
  return std::move(build.schedule);
}

/// Two-shot with no copies: each rank folds its slice from all inputs straight into all outputs. Nobody else touches
/// that slice, so in place is safe. The empty messages tell each peer that we are done with its buffers.
Schedule direct_all_reduce_schedule(RankInfo self) {
  Builder build(self);
  build.schedule.slices = build.size;
  Step& fold = build.fold({}, output(self.rank));
  for (int peer = 0; peer < self.size; ++peer) {
    fold.operands.push_back(peer == self.rank ? input(peer) : Range{Place::kPeerInput, self.rank, peer});
    if (peer != self.rank) fold.results.push_back({Place::kPeerOutput, self.rank, peer});
  }
  for (const int peer : build.peers_upward()) build.send(peer, {});
  build.trail_by(1);
  for (const int peer : build.peers_downward()) build.receive(peer, {});
  return std::move(build.schedule);
}

Schedule reduce_schedule(Algorithm algorithm, RankInfo self, int root) {
  Builder build(self);
  const int last = self.size - 1;
  if (algorithm == Algorithm::kTree) {
    tree_reduce(build, root);
  } else if (algorithm == Algorithm::kChain) {
    chain_reduce(build, root == last ? output() : scratch());
    if (root != last && self.rank == last) build.send(root, scratch());
    if (root != last && self.rank == root) {
      build.trail_by(chain_round_trip(build));
      build.receive(last, output());
    }
  } else if (self.rank == root) {
    build.fold(build.inboxes_and(input()), output());
  } else {
    build.send(root, input());
  }
  return std::move(build.schedule);
}

Schedule broadcast_schedule(Algorithm algorithm, RankInfo self, int root) {
  Builder build(self);
  if (algorithm == Algorithm::kTree) {
    tree_broadcast(build, root, input());
  } else if (algorithm == Algorithm::kChain) {
    if (self.rank != root) build.receive(self.rank > root ? self.rank - 1 : self.rank + 1, output());
    const Range source = self.rank == root ? input() : output();
    if (self.rank >= root && self.rank < self.size - 1) build.send(self.rank + 1, source);
    if (self.rank <= root && self.rank > 0) build.send(self.rank - 1, source);
  } else if (self.rank == root) {
    for (const int peer : build.peers_upward()) build.send(peer, input());
  } else {
    build.receive(root, output());
  }
  if (self.rank == root) build.copy(input(), output());
  return std::move(build.schedule);
}

Schedule all_gather_schedule(RankInfo self) {
  Builder build(self);
  for (const int peer : build.peers_upward()) build.send(peer, input());
  build.copy(input(), output(self.rank));
  build.trail_by(1);
  for (const int peer : build.peers_downward()) build.receive(peer, output(peer));
  return std::move(build.schedule);
}

Schedule ring_all_gather_schedule(RankInfo self) {
  std::vector<int> ring(self.size);
  std::iota(ring.begin(), ring.end(), 0);
  return all_gather_around(self, ring);
}

/// Each block goes round the ranks: N - 1 hops, but a rank talks to only two others. A hop is a schedule of its own, so
/// that several chunks of its block are on the wire at a time.
Schedule all_gather_around(RankInfo self, const std::vector<int>& ring) {
  const int position = position_in(ring, self.rank);
  const auto behind = [&](int steps) { return ring[(position - steps + self.size) % self.size]; };
  Builder first(self);
  first.copy(input(), output(self.rank));
  // One vector owns the hops, so that thousands of them are not destroyed by recursion.
  const auto hops = std::make_shared<std::vector<Schedule>>(self.size - 1);
  for (int turn = 0; turn < self.size - 1; ++turn) {
    Builder hop(self);
    hop.send(behind(-1), output(behind(turn)));
    hop.trail_by(kNetworkLag);
    hop.receive(behind(1), output(behind(turn + 1)));
    if (turn + 2 < self.size) hop.schedule.sequel = {std::shared_ptr<void>(), &(*hops)[turn + 1]};
    (*hops)[turn] = std::move(hop.schedule);
  }
  if (!hops->empty()) first.schedule.sequel = {hops, hops->data()};
  return std::move(first.schedule);
}

Schedule reduce_scatter_schedule(RankInfo self) {
  Builder build(self);
  for (const int peer : build.peers_upward()) build.send(peer, input(peer));
  build.trail_by(1);
  build.fold(build.inboxes_and(input(self.rank)), output());
  return std::move(build.schedule);
}

/// In place it is safe because a chunk has left before the peer's chunk takes its place.
Schedule all_to_all_schedule(RankInfo self) {
  Builder build(self);
  for (const int peer : build.peers_upward()) build.send(peer, input(peer));
  build.copy(input(self.rank), output(self.rank));
  build.trail_by(1);
  for (const int peer : build.peers_downward()) build.receive(peer, output(peer));
  return std::move(build.schedule);
}

Schedule gather_schedule(RankInfo self, int root) {
  if (self.rank != root) return send_schedule(root);
  Builder build(self);
  build.copy(input(), output(root));
  for (const int peer : build.peers_upward()) build.receive(peer, output(peer));
  return std::move(build.schedule);
}

Schedule scatter_schedule(RankInfo self, int root) {
  if (self.rank != root) return receive_schedule(root);
  Builder build(self);
  for (const int peer : build.peers_upward()) build.send(peer, input(peer));
  build.copy(input(root), output());
  return std::move(build.schedule);
}

Schedule send_schedule(int peer) {
  Builder build({});
  build.send(peer, input());
  return std::move(build.schedule);
}

Schedule receive_schedule(int peer) {
  Builder build({});
  build.receive(peer, output());
  return std::move(build.schedule);
}

}  // namespace rw::algorithms
