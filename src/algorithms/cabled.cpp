#include "algorithms/generate.hpp"

#include <map>
#include <tuple>

#include "algorithms/builder.hpp"

namespace rw::algorithms {
namespace {

struct Transfer {
  int depth;
  int part;
  int owner;
  int from;
  int to;
  int wave = 0;
};

/// Every block's way to every rank, in *waves*. A rank sends one wave and then receives the one before, so a block goes
/// on two waves after it was sent, and meanwhile its other part keeps the cable busy. A channel carries at most two
/// blocks a wave, so it never holds more than four, and no order of sends can deadlock.
std::vector<Transfer> plan_spreading(int size, const Layout& layout, int parts) {
  constexpr int kMaxPerWave = 2;
  std::vector<Transfer> transfers;
  for (int part = 0; part < parts; ++part) {
    for (int owner = 0; owner < size; ++owner) {
      for (int rank = 0; rank < size; ++rank) {
        const int choice = owner + part;
        if (rank != owner)
          transfers.push_back(
              {layout.depth(owner, rank, choice), part, owner, layout.source(owner, rank, choice), rank});
      }
    }
  }
  std::stable_sort(transfers.begin(), transfers.end(),
                   [](const Transfer& a, const Transfer& b) { return a.depth < b.depth; });

  std::map<std::tuple<int, int, int>, int> ready;  // the first wave in which a rank can send an owner's part
  std::map<std::tuple<int, int, int>, int> load;   // of a channel in a wave
  for (Transfer& transfer : transfers) {
    transfer.wave =
        transfer.from == transfer.owner ? transfer.part : ready[{transfer.from, transfer.owner, transfer.part}];
    while (load[{transfer.from, transfer.to, transfer.wave}]++ >= kMaxPerWave) ++transfer.wave;
    ready[{transfer.to, transfer.owner, transfer.part}] = transfer.wave + 2;
  }
  return transfers;
}

/// Gives every rank each owner's `parts` output blocks.
void spread(Builder& build, const Layout& layout, int parts) {
  std::vector<Transfer> own = plan_spreading(build.size, layout, parts);
  std::erase_if(own, [&](const Transfer& any) { return any.from != build.rank && any.to != build.rank; });
  const auto turn = [&](const Transfer& any) { return any.from == build.rank ? 2 * any.wave : 2 * any.wave + 3; };
  std::stable_sort(own.begin(), own.end(), [&](const Transfer& a, const Transfer& b) { return turn(a) < turn(b); });
  for (const Transfer& transfer : own) {
    const Range block = output(transfer.owner * parts + transfer.part);
    if (transfer.from == build.rank) {
      build.send(transfer.to, block);
    } else {
      build.receive(transfer.from, block);
    }
  }
}

}  // namespace

/// Two-shot. The operands must reach their slice's owner raw, through relays; the results are then spread. A slice is
/// two blocks, so that the rank opposite its owner gets one from each side. On a ring of 4 or 8 the busiest cable
/// carries 3.5 or 11.5 slices, which bounds the bus bandwidth at 1.71 or 1.22 times a cable's rate.
Schedule cabled_all_reduce_schedule(RankInfo self, const Layout& layout) {
  constexpr int kParts = 2;
  Builder fold(self);
  for (int part = 0; part < kParts; ++part) {
    for (const int peer : fold.peers_upward()) fold.send(peer, input(peer * kParts + part));
  }
  fold.trail_by(1);
  for (int block = self.rank * kParts; block < (self.rank + 1) * kParts; ++block) {
    fold.fold(fold.inboxes_and(input(block)), output(block));
  }
  Builder gather(self);
  spread(gather, layout, kParts);
  fold.schedule.slices = self.size * kParts;
  fold.schedule.sequel = std::make_shared<const Schedule>(std::move(gather.schedule));
  return std::move(fold.schedule);
}

Schedule cabled_all_gather_schedule(RankInfo self, const Layout& layout) {
  Builder build(self);
  build.copy(input(), output(self.rank));
  spread(build, layout, 1);
  return std::move(build.schedule);
}

Schedule cabled_broadcast_schedule(RankInfo self, const Layout& layout, int root) {
  Builder build(self);
  if (self.rank != root) build.receive(layout.source(root, self.rank, 0), output());
  for (const int peer : build.peers_upward()) {
    if (peer != root && layout.source(root, peer, 0) == self.rank)
      build.send(peer, self.rank == root ? input() : output());
  }
  if (self.rank == root) build.copy(input(), output());
  return std::move(build.schedule);
}

/// The usual ring, in both directions at once: a running sum goes round to its block's owner, and the result goes round
/// again. Each direction has two blocks in flight, so that one is on the cable while the other is folded.
Schedule ring_all_reduce_schedule(RankInfo self, const std::vector<int>& ring) {
  constexpr int kLanes = 4;
  const int size = self.size;
  const int position = position_in(ring, self.rank);
  Builder build(self);
  build.schedule.slices = size * kLanes;
  build.schedule.has_partials = true;
  const int last_turn = 2 * (size - 1);
  for (int turn = 0; turn <= last_turn; ++turn) {
    for (int lane = 0; lane < kLanes; ++lane) {
      const auto behind = [&](int steps) {
        return ring[(position + (lane % 2 == 0 ? -steps : steps) + 2 * size) % size];
      };
      const int block = behind(turn + 1) * kLanes + lane;
      const bool is_running = turn < size - 1;
      if (turn == 0) {
        build.send(behind(-1), input(block));
        continue;
      }
      if (turn < size) {
        Step& fold = build.fold({inbox(behind(1)), input(block)}, is_running ? scratch() : output(block));
        fold.measure = input(block);
        fold.resumes = turn > 1;
        fold.partial = is_running;
      } else {
        build.receive(behind(1), output(block));
      }
      if (turn == last_turn) continue;
      Step& send = build.send(behind(-1), is_running ? scratch() : output(block));
      send.measure = input(block);
      send.partial = is_running;
    }
  }
  return std::move(build.schedule);
}

}  // namespace rw::algorithms
