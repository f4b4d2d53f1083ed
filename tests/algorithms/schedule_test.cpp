#include <gmock/gmock.h>

#include <bit>
#include <numeric>
#include <random>
#include <set>

#include "algorithms/generate.hpp"
#include "algorithms/schedule_cache.hpp"
#include "algorithms/verifier.hpp"

namespace rw::test {
namespace {

using testing::HasSubstr;

constexpr std::array kAlgorithms = {Algorithm::kOneShot, Algorithm::kTwoShot, Algorithm::kTree, Algorithm::kChain};

Scenario all_reduce(int size, Algorithm algorithm) {
  return all_reduce_of(size,
                       [&](algorithms::RankInfo self) { return algorithms::all_reduce_schedule(algorithm, self); });
}

class Schedules : public testing::TestWithParam<int> {};

TEST_P(Schedules, AllReduceGivesTheCanonicalSumInEveryShape) {
  for (const Algorithm algorithm : kAlgorithms) expect_sound(all_reduce(GetParam(), algorithm));
  expect_sound(all_reduce_of(GetParam(), algorithms::direct_all_reduce_schedule));
}

TEST_P(Schedules, RootedCollectivesWorkFromEveryRoot) {
  const int size = GetParam();
  for (int root = 0; root < size; ++root) {
    SCOPED_TRACE(root);
    for (const Algorithm algorithm : kAlgorithms) {
      Scenario reduce = scenario_of(
          size, [&](algorithms::RankInfo self) { return algorithms::reduce_schedule(algorithm, self, root); });
      reduce.expected = [&](int rank, int, int chunk) { return rank == root ? canonical_sum(size, 0, chunk) : ""; };
      expect_sound(reduce);
      Scenario broadcast = scenario_of(
          size, [&](algorithms::RankInfo self) { return algorithms::broadcast_schedule(algorithm, self, root); });
      broadcast.expected = [&](int, int, int chunk) { return input_symbol(root, 0, chunk); };
      expect_sound(broadcast);
    }
    Scenario gather =
        scenario_of(size, [&](algorithms::RankInfo self) { return algorithms::gather_schedule(self, root); });
    gather.output_blocks = size;
    gather.expected = [&](int rank, int block, int chunk) { return rank == root ? input_symbol(block, 0, chunk) : ""; };
    expect_sound(gather, [](int rank, int) { return rank; });
    Scenario scatter =
        scenario_of(size, [&](algorithms::RankInfo self) { return algorithms::scatter_schedule(self, root); });
    scatter.expected = [&](int rank, int, int chunk) { return input_symbol(root, rank, chunk); };
    expect_sound(scatter, [](int rank, int block) { return block == rank ? 0 : -1; });
  }
}

TEST_P(Schedules, BlockCollectivesPutEachBlockInItsPlace) {
  const int size = GetParam();
  Scenario gather = scenario_of(size, algorithms::all_gather_schedule);
  gather.output_blocks = size;
  gather.expected = [](int, int block, int chunk) { return input_symbol(block, 0, chunk); };
  expect_sound(gather, [](int rank, int) { return rank; });
  gather.schedules = scenario_of(size, algorithms::ring_all_gather_schedule).schedules;
  expect_sound(gather, [](int rank, int) { return rank; });
  Scenario scatter = scenario_of(size, algorithms::reduce_scatter_schedule);
  scatter.expected = [&](int rank, int, int chunk) { return canonical_sum(size, rank, chunk); };
  expect_sound(scatter, [](int rank, int block) { return block == rank ? 0 : -1; });
  Scenario transpose = scenario_of(size, algorithms::all_to_all_schedule);
  transpose.output_blocks = size;
  transpose.expected = [](int rank, int block, int chunk) { return input_symbol(block, rank, chunk); };
  expect_sound(transpose);
}

TEST_P(Schedules, AChainNeedsOnlyALineAndATreeOnlyPowersOfTwo) {
  Scenario chain = all_reduce(GetParam(), Algorithm::kChain);
  chain.linked = [](int a, int b) { return std::abs(a - b) == 1; };
  expect_sound(chain);
  Scenario tree = all_reduce(GetParam(), Algorithm::kTree);
  tree.linked = [](int a, int b) { return std::has_single_bit(static_cast<unsigned>(std::abs(a - b))); };
  expect_sound(tree);
}

INSTANTIATE_TEST_SUITE_P(Ranks, Schedules, testing::Values(1, 2, 3, 4, 5, 7, 8, 13, 17),
                         testing::PrintToStringParamName());

TEST(Catalog, ALargeJobsAllReduceTalksToFewPeers) {
  for (const int rank : {0, 1, 100}) {
    const algorithms::ScheduleCache schedules({rank, 256}, {.slot_bytes = 16384});
    for (const std::size_t bytes : {0, 8, 8192, 1 << 24}) {
      std::set<int> peers;
      for (const algorithms::Schedule* schedule : {&schedules.all_reduce(bytes), &schedules.all_gather()}) {
        for (const algorithms::Step& step : schedule->steps) {
          if (step.action == algorithms::Action::kSend || step.action == algorithms::Action::kReceive)
            peers.insert(step.peer);
        }
      }
      EXPECT_THAT(peers, testing::IsSubsetOf(algorithms::ScheduleCache::regular_peers({rank, 256})));
    }
    EXPECT_LE(algorithms::ScheduleCache::regular_peers({rank, 256}).size(), 9);
  }
}

/// How many messages follow one another before `rank` has the result: up a tree, and down again.
int rounds_to(int rank, int size) {
  const algorithms::Schedule schedule =
      algorithms::ScheduleCache({rank, size}, {.slot_bytes = 16384, .all_mapped = false}).all_reduce(8);
  const auto up = std::find_if(schedule.steps.begin(), schedule.steps.end(),
                               [](const algorithms::Step& step) { return step.action == algorithms::Action::kSend; });
  return rank == 0 ? 0 : 2 + rounds_to(up->peer, size);
}

TEST(Catalog, OnASwitchEightBytesTakeLogarithmicallyManyRounds) {
  EXPECT_EQ(algorithms::ScheduleCache({0, 16}, {.slot_bytes = 16384, .all_mapped = false}).all_reduce_algorithm(8),
            Algorithm::kOneShot);
  for (const int size : {32, 256, 2048}) EXPECT_EQ(rounds_to(size - 1, size), 2 * std::countr_zero(unsigned(size)));
}

/// Hosts in a shuffled order, each cabled to an earlier one: the last for a line or a ring, else any.
enum class Cables : std::uint8_t { kRing, kLine, kRandom };

algorithms::Layout make_layout(Cables cables, int hosts, int ranks, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<int> order(hosts);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), random);
  algorithms::Layout layout{{}, std::vector(hosts, std::vector(hosts, hosts))};
  for (int rank = 0; rank < ranks; ++rank)
    layout.host_of.push_back(rank < hosts ? rank : static_cast<int>(random() % hosts));
  const auto join = [&](std::size_t a, std::size_t b) {
    layout.hops[order[a]][order[b]] = layout.hops[order[b]][order[a]] = 1;
  };
  for (int i = 1; i < hosts; ++i) join(i, cables == Cables::kRandom ? random() % i : i - 1);
  if (cables != Cables::kLine) join(hosts - 1, cables == Cables::kRandom ? random() % hosts : 0);
  for (int via = 0; via < hosts; ++via) {
    layout.hops[via][via] = 0;
    for (std::vector<int>& from : layout.hops) {
      for (int to = 0; to < hosts; ++to) from[to] = std::min(from[to], from[via] + layout.hops[via][to]);
    }
  }
  return layout;
}

std::function<bool(int, int)> neighbours_in(const algorithms::Layout& layout) {
  return [&layout](int a, int b) { return layout.hops[layout.host_of[a]][layout.host_of[b]] <= 1; };
}

TEST(CabledSchedules, AreExactOnRingsLinesAndRandomGraphsAndSpreadOnlyOverCables) {
  for (unsigned seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    const int hosts = 3 + static_cast<int>(seed / 3);
    const int size = hosts + (seed % 2 == 0 ? 0 : 5);
    const algorithms::Layout layout = make_layout(static_cast<Cables>(seed % 3), hosts, size, seed);
    expect_sound(all_reduce_of(
        size, [&](algorithms::RankInfo self) { return algorithms::cabled_all_reduce_schedule(self, layout); }));

    Scenario gather = scenario_of(
        size, [&](algorithms::RankInfo self) { return algorithms::cabled_all_gather_schedule(self, layout); });
    gather.output_blocks = size;
    gather.expected = [](int, int block, int chunk) { return input_symbol(block, 0, chunk); };
    gather.linked = neighbours_in(layout);
    expect_sound(gather, [](int rank, int) { return rank; });

    const int root = static_cast<int>(seed) % size;
    Scenario broadcast = scenario_of(
        size, [&](algorithms::RankInfo self) { return algorithms::cabled_broadcast_schedule(self, layout, root); });
    broadcast.expected = [&](int, int, int chunk) { return input_symbol(root, 0, chunk); };
    broadcast.linked = neighbours_in(layout);
    expect_sound(broadcast);
  }
}

TEST(CabledSchedules, OnARingOfEightEachCableCarriesSevenHalfSlicesEachWay) {
  const algorithms::Layout layout = make_layout(Cables::kRing, 8, 8, 1);
  for (int rank = 0; rank < 8; ++rank) {
    std::map<int, int> sent;
    const algorithms::Schedule schedule = algorithms::cabled_all_reduce_schedule({rank, 8}, layout);
    for (const algorithms::Step& step : schedule.sequel->steps)
      sent[step.peer] += step.action == algorithms::Action::kSend ? 1 : 0;
    EXPECT_THAT(sent, testing::ElementsAre(testing::Pair(testing::_, 7), testing::Pair(testing::_, 7)));
  }
}

TEST(CabledSchedules, TheFastestRingAddsEveryRankOnceOverCablesAlone) {
  for (const auto& [hosts, size] : {std::pair(4, 4), {5, 5}, {8, 8}, {4, 7}}) {
    const algorithms::Layout layout = make_layout(Cables::kRing, hosts, size, size);
    const std::vector<int> ring = layout.ring();
    ASSERT_EQ(ring.size(), size);
    Scenario scenario = all_reduce_of(
        size, [&](algorithms::RankInfo self) { return algorithms::ring_all_reduce_schedule(self, ring); });
    scenario.linked = neighbours_in(layout);
    scenario.expected = [&, size = size](int, int block, int chunk) {
      const auto owner = std::find(ring.begin(), ring.end(), block / 4) - ring.begin();
      std::string total;
      for (int step = 1; step <= size; ++step) {
        const std::string next =
            input_symbol(ring[(owner + (block % 2 == 0 ? step : size - step)) % size], block, chunk);
        total = total.empty() ? next : fmt::format("({}+{})", total, next);
      }
      return "round" + total;
    };
    expect_sound(scenario);
  }
  EXPECT_THAT(make_layout(Cables::kLine, 5, 5, 1).ring(), testing::IsEmpty());
}

// The verifier must catch each kind of fault that it claims to.

TEST(Verifier, CatchesAnotherOrderOfAdditions) {
  Scenario scenario = all_reduce(3, Algorithm::kOneShot);
  std::vector<algorithms::Range>& operands = scenario.schedules[1].steps.back().operands;
  std::swap(operands[0], operands[2]);
  EXPECT_THAT(verify(scenario), HasSubstr("wrong output: rank 1"));
}

TEST(Verifier, CatchesARoundingOnTheWay) {
  Scenario scenario = all_reduce(4, Algorithm::kChain);
  scenario.schedules[1].steps[0].partial = false;
  EXPECT_THAT(verify(scenario), HasSubstr("wrong output"));
}

TEST(Verifier, CatchesADeadlock) {
  Scenario scenario = all_reduce(2, Algorithm::kOneShot);
  scenario.chunks = 30;
  for (algorithms::Schedule& schedule : scenario.schedules) schedule.steps.back().lag = 20;
  EXPECT_EQ(verify(scenario), "deadlock");
}

TEST(Verifier, CatchesAnOverwrittenSlot) {
  Scenario scenario = all_reduce(2, Algorithm::kTwoShot);
  scenario.chunks = 30;
  scenario.schedules[0].steps.back().lag = 20;
  EXPECT_EQ(verify(scenario), "a lent slot is overwritten");
}

TEST(Verifier, CatchesAnInputOverwrittenBeforeItIsSent) {
  Scenario scenario = all_reduce(2, Algorithm::kOneShot);
  std::vector<algorithms::Step>& steps = scenario.schedules[0].steps;
  std::swap(steps[0], steps[1]);
  steps[0].lag = 0;
  EXPECT_EQ(verify(scenario), "");
  scenario.aliased_output = same_block;
  EXPECT_THAT(verify(scenario), HasSubstr("wrong output: rank 1"));
}

TEST(Verifier, CatchesAMissingLink) {
  Scenario scenario = all_reduce(4, Algorithm::kTwoShot);
  scenario.linked = [](int a, int b) { return (a + b) % 2 == 1; };
  EXPECT_EQ(verify(scenario), "a link that does not exist is used");
}

TEST(Verifier, CatchesADirectScheduleThatReturnsTooEarly) {
  Scenario scenario = all_reduce_of(3, algorithms::direct_all_reduce_schedule);
  for (algorithms::Schedule& schedule : scenario.schedules) schedule.steps.resize(1);
  EXPECT_THAT(verify(scenario), HasSubstr("after that peer has returned"));
}

}  // namespace
}  // namespace rw::test
