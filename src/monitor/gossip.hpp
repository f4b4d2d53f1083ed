// Which answers to the latest roll call a rank has, and how a large job spreads them.
//
// Passing each answer to every neighbour would bring it to each rank some 25 times. So a rank asks one neighbour after
// another, says what it has, and gets the rest. An answer then arrives about once, by whichever ranks still answer.
#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace rw::monitor {

class Gossip {
 public:
  /// A bit for each rank.
  using Ranks = std::vector<std::uint64_t>;

  static constexpr std::size_t kAnswersPerMessage = 128;

  Gossip(int rank, int size) : size_(size) {
    // In this order, what a rank has doubles with each question.
    for (const int direction : {1, -1}) {
      for (int distance = 1; distance < size; distance *= 2)
        partners_.push_back((rank + direction * distance + size) % size);
    }
    restart();
  }

  void restart() {
    heard_.assign((size_ + 63) / 64, 0);
    count_ = 0;
    turn_ = 0;
  }

  const Ranks& heard() const { return heard_; }
  bool has(int rank) const { return (heard_[rank / 64] >> rank % 64 & 1) != 0; }
  bool is_complete() const { return count_ == size_; }

  void add(int rank) {
    count_ += has(rank) ? 0 : 1;
    heard_[rank / 64] |= std::uint64_t{1} << rank % 64;
  }

  /// The next neighbour that has answered, so that nothing piles up for a stopped one.
  std::optional<int> next_partner(const auto& is_connected) {
    for (std::size_t tries = 0; tries < partners_.size(); ++tries) {
      const int partner = partners_[turn_++ % partners_.size()];
      if (has(partner) && is_connected(partner)) return partner;
    }
    return std::nullopt;
  }

  /// The ranks whose answers we have, and the asker lacks.
  std::vector<int> news_for(std::span<const std::uint64_t> theirs) const {
    std::vector<int> ranks;
    for (std::size_t word = 0; word < heard_.size() && word < theirs.size(); ++word) {
      for (std::uint64_t bits = heard_[word] & ~theirs[word]; bits != 0; bits &= bits - 1)
        ranks.push_back(static_cast<int>(word * 64) + std::countr_zero(bits));
    }
    return ranks;
  }

 private:
  int size_;
  std::vector<int> partners_;
  Ranks heard_;
  int count_ = 0;
  std::size_t turn_ = 0;
};

}  // namespace rw::monitor
