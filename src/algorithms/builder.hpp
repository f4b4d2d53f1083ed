// What the generators write their steps with.
#pragma once

#include <algorithm>

#include "algorithms/generate.hpp"

namespace rw::algorithms {

/// A chunk is read this many rounds after it was sent to another host, so that the next ones keep the wire busy. Each
/// such channel carries one chunk a round, and so holds at most one more than this.
inline constexpr int kNetworkLag = 3;

constexpr Range input(int block = 0) { return {Place::kInput, block}; }
constexpr Range output(int block = 0) { return {Place::kOutput, block}; }
constexpr Range scratch(int block = 0) { return {Place::kScratch, block}; }
constexpr Range inbox(int peer) { return {Place::kInbox, 0, peer}; }

/// The range that gives a step on `range` its length: a block of a buffer is its own, and anything else takes the first
/// block of the input.
constexpr Range measure_of(Range range) {
  return range.place == Place::kInput || range.place == Place::kOutput ? range : input();
}

/// The list's size if `value` is not in it.
inline int position_in(const std::vector<int>& list, int value) {
  return static_cast<int>(std::find(list.begin(), list.end(), value) - list.begin());
}

class Builder {
 public:
  explicit Builder(RankInfo self) : rank(self.rank), size(self.size) {}

  /// The steps that follow trail the ones so far by this many more chunks.
  void trail_by(int chunks) { lag_ += chunks; }

  Step& send(int peer, Range from, Action action = Action::kSend) {
    return add({.action = action, .peer = peer, .from = from, .measure = measure_of(from)});
  }
  Step& receive(int peer, Range to, Action action = Action::kReceive) {
    return add({.action = action, .peer = peer, .to = to, .measure = measure_of(to)});
  }
  Step& copy(Range from, Range to) {
    return add({.action = Action::kCopy, .from = from, .to = to, .measure = measure_of(from)});
  }
  Step& fold(std::vector<Range> operands, Range result) {
    return add(
        {.action = Action::kFold, .measure = measure_of(result), .operands = std::move(operands), .results = {result}});
  }

  /// The other ranks, starting from the next, so that not everyone turns to the same peer at once.
  std::vector<int> peers_upward() const {
    std::vector<int> peers(size - 1);
    for (int i = 0; i < size - 1; ++i) peers[i] = (rank + 1 + i) % size;
    return peers;
  }

  /// The other ranks, in the order in which their messages reach us when each sends to peers_upward().
  std::vector<int> peers_downward() const {
    std::vector<int> peers = peers_upward();
    std::reverse(peers.begin(), peers.end());
    return peers;
  }

  /// One operand for each rank, in rank order: ours, and a message from each of the others.
  std::vector<Range> inboxes_and(Range own) const {
    std::vector<Range> operands(size);
    for (int peer = 0; peer < size; ++peer) operands[peer] = peer == rank ? own : inbox(peer);
    return operands;
  }

  const int rank;
  const int size;
  Schedule schedule;

 private:
  Step& add(Step step) {
    step.lag = lag_;
    return schedule.steps.emplace_back(std::move(step));
  }

  int lag_ = 0;
};

}  // namespace rw::algorithms
