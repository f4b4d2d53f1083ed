// A survey of a large job, on a made-up network whose letters take one round each.
#include <gmock/gmock.h>

#include <deque>

#include "monitor/monitor.hpp"
#include "observer/surveyor.hpp"

namespace rw::observer {
namespace {

struct Network {
  struct Mail {
    int from;
    int to;
    Letter letter;
  };

  struct Rank final : Surveyor::Post {
    Rank(Network& all, int own) : network(all), rank(own), surveyor(1, own, all.size, *this) {}

    void tell_neighbours(const Letter& letter, int except) override {
      for (const int neighbour : monitor::Monitor::neighbours(rank, network.size)) {
        if (neighbour != except) tell(neighbour, letter);
      }
    }
    void tell(int neighbour, const Letter& letter) override {
      ++letters;
      network.reports_carried += letter.reports.size();
      network.mail.push_back({rank, neighbour, letter});
    }
    RankReport own_report() override { return {.rank = rank}; }

    Network& network;
    int rank;
    Surveyor surveyor;
    int letters = 0;
    bool is_stopped = false;
  };

  explicit Network(int ranks_in_job) : size(ranks_in_job) {
    for (int rank = 0; rank < size; ++rank) ranks.emplace_back(*this, rank);
  }

  /// `each_round` may stop ranks.
  std::vector<RankReport> survey(
      Duration round, const std::function<void()>& each_round = [] {}) {
    Clock::time_point now;
    ranks[0].surveyor.ask(Letter::Kind::kQuestion, now);
    for (;; now += round, ++rounds) {
      for (Mail& each : std::exchange(mail, {})) {
        if (!ranks[each.to].is_stopped) ranks[each.to].surveyor.hear(each.from, each.letter, now);
      }
      each_round();
      for (Rank& rank : ranks) {
        if (auto reports = rank.is_stopped ? std::nullopt : rank.surveyor.advance(now)) return std::move(*reports);
      }
    }
  }

  int size;
  std::deque<Rank> ranks;
  std::vector<Mail> mail;
  std::size_t reports_carried = 0;
  int rounds = 0;
};

TEST(Surveyor, Asks8192RanksInAFewRoundsAndAFewLettersEach) {
  Network network(8192);
  EXPECT_EQ(network.survey(std::chrono::milliseconds(1)).size(), 8192);
  EXPECT_LE(network.rounds, 16);
  EXPECT_LE(std::ranges::max_element(network.ranks, {}, &Network::Rank::letters)->letters, 35);
  EXPECT_LE(network.reports_carried, 5 * 8192);
}

TEST(Surveyor, LosesOnlyTheReportsOfStoppedRanksEvenIfTheyHadBecomeParents) {
  Network network(512);
  for (int rank = 8; rank < 16; ++rank) network.ranks[rank].is_stopped = true;
  EXPECT_EQ(network
                .survey(std::chrono::milliseconds(20),
                        [&] { network.ranks[1].is_stopped = network.ranks[64].is_stopped = true; })
                .size(),
            512 - 10);
}

}  // namespace
}  // namespace rw::observer
