// The schedules for hosts with several ranks: that they are sound, and what the chosen ones put on the network.
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <map>
#include <random>

#include "algorithms/schedule_cache.hpp"
#include "algorithms/verifier.hpp"

namespace rw::test {
namespace {

using algorithms::Fabric;
using algorithms::Layout;
using algorithms::RankInfo;
using algorithms::Schedule;
using algorithms::ScheduleCache;

constexpr std::size_t kLarge = std::size_t{1} << 30;

/// Adjacent ranks on hosts of these sizes.
Layout adjacent(const std::vector<int>& sizes) {
  Layout layout;
  for (int host = 0; host < std::ssize(sizes); ++host) layout.host_of.insert(layout.host_of.end(), sizes[host], host);
  return layout;
}

/// The hosts take turns, with so many ranks at a time.
Layout dealt(int hosts, int ranks_each, int at_a_time = 1) {
  Layout layout;
  for (int rank = 0; rank < hosts * ranks_each; ++rank) layout.host_of.push_back(rank / at_a_time % hosts);
  return layout;
}

int size_of(const Layout& layout) { return static_cast<int>(layout.host_of.size()); }

Fabric fabric_on(Layout layout) { return {.slot_bytes = 16384, .all_mapped = false, .layout = std::move(layout)}; }

std::vector<Layout> many_layouts() {
  std::vector<Layout> layouts = {adjacent({2, 2}),    adjacent({4, 4}),           adjacent({3, 3, 3}), adjacent({1, 5}),
                                 adjacent({7, 1}),    adjacent({2, 7, 3}),        dealt(2, 4),         dealt(3, 4, 2),
                                 adjacent({3, 1, 3}), adjacent(std::vector(9, 2))};
  for (unsigned seed = 0; seed < 24; ++seed) {
    std::mt19937 random(seed);
    std::vector<int>& host_of = layouts.emplace_back(adjacent({2, 1 + static_cast<int>(seed % 3)})).host_of;
    for (unsigned run = 0, hosts = 2; run < seed % 6; ++run) {
      const unsigned host = random() % (hosts + 1);
      hosts = std::max(hosts, host + 1);
      host_of.insert(host_of.end(), 1 + seed % 2 + random() % 3, static_cast<int>(host));
    }
  }
  return layouts;
}

TEST(HierarchicalSchedules, AreExactOnEqualUnequalAndScatteredHosts) {
  for (const Layout& layout : many_layouts()) {
    SCOPED_TRACE(fmt::format("{}", layout.host_of));
    const int size = size_of(layout);
    const algorithms::HostChain chain(layout, false);
    expect_sound(all_reduce_of(size, [&](RankInfo self) { return host_chain_all_reduce_schedule(self, chain); }));
    expect_sound(
        all_reduce_of(size, [&](RankInfo self) { return hierarchical_all_reduce_schedule(self, chain.hosts); }));

    Scenario scatter =
        scenario_of(size, [&](RankInfo self) { return host_chain_reduce_scatter_schedule(self, chain); });
    scatter.expected = [&](int rank, int, int chunk) { return canonical_sum(size, rank, chunk); };
    expect_sound(scatter, [](int rank, int block) { return block == rank ? 0 : -1; });

    Scenario gather =
        scenario_of(size, [&](RankInfo self) { return hierarchical_all_gather_schedule(self, chain.hosts); });
    gather.output_blocks = size;
    gather.expected = [](int, int block, int chunk) { return input_symbol(block, 0, chunk); };
    expect_sound(gather, [](int rank, int) { return rank; });

    for (int root = 0; root < size; ++root) {
      const Algorithm algorithm = root % 2 == 0 ? Algorithm::kTree : Algorithm::kChain;
      Scenario broadcast = scenario_of(
          size, [&](RankInfo self) { return hierarchical_broadcast_schedule(algorithm, self, chain.hosts, root); });
      broadcast.expected = [&](int, int, int chunk) { return input_symbol(root, 0, chunk); };
      expect_sound(broadcast);
    }
  }
}

TEST(HierarchicalSchedules, InAnyOrderTheyAddHostByHost) {
  const algorithms::HostChain chain(dealt(2, 2), true);
  const auto sum = [](int block, int chunk) {
    const auto of = [&](int rank) { return input_symbol(rank, block, chunk); };
    return fmt::format("round((({}+{})+{})+{})", of(0), of(2), of(1), of(3));
  };
  Scenario all = all_reduce_of(4, [&](RankInfo self) { return host_chain_all_reduce_schedule(self, chain); });
  all.expected = [&](int, int block, int chunk) { return sum(block, chunk); };
  expect_sound(all);
  Scenario scatter = scenario_of(4, [&](RankInfo self) { return host_chain_reduce_scatter_schedule(self, chain); });
  scatter.expected = [&](int rank, int, int chunk) { return sum(rank, chunk); };
  expect_sound(scatter, [](int rank, int block) { return block == rank ? 0 : -1; });
}

TEST(HierarchicalSchedules, ALargeJobsAllReduceUsesOnlyLinksThatBothEndsMakeAtStartUp) {
  for (const Layout& layout : {adjacent(std::vector(11, 6)), dealt(11, 6), adjacent({30, 5, 33})}) {
    const int size = size_of(layout);
    const Fabric fabric = fabric_on(layout);
    std::vector<std::vector<int>> peers(size);
    for (int rank = 0; rank < size; ++rank) peers[rank] = ScheduleCache::regular_peers({rank, size}, fabric);
    for (int rank = 0; rank < size; ++rank) {
      for (const int peer : peers[rank]) EXPECT_THAT(peers[peer], testing::Contains(rank));
    }
    Scenario all = all_reduce_of(size, [&](RankInfo self) { return ScheduleCache(self, fabric).all_reduce(kLarge); });
    all.linked = [&](int a, int b) { return std::ranges::binary_search(peers[a], b); };
    all.chunks = 7;
    EXPECT_EQ(verify(all), "");
    Scenario gather = scenario_of(size, [&](RankInfo self) { return ScheduleCache(self, fabric).all_gather(kLarge); });
    gather.output_blocks = size;
    gather.expected = [](int, int block, int chunk) { return input_symbol(block, 0, chunk); };
    EXPECT_EQ(verify(gather), "");
  }
}

/// In sizes of the call's larger buffer.
struct Crossings {
  double total = 0;
  double busiest = 0;  ///< What one host sends, or receives.
};

/// `blocks` is how many blocks that buffer has, or 0 for the schedule's slices.
Crossings crossings(const Fabric& fabric, const std::function<const Schedule&(const ScheduleCache&)>& choose,
                    int blocks = 0, int widening = 1) {
  const std::vector<int>& host_of = fabric.layout.host_of;
  std::map<std::pair<int, bool>, double> loads;
  Crossings all;
  for (int rank = 0; rank < std::ssize(host_of); ++rank) {
    const ScheduleCache cache({rank, size_of(fabric.layout)}, fabric);
    const double share = 1.0 / (blocks != 0 ? blocks : choose(cache).slices);
    for (const Schedule* schedule = &choose(cache); schedule != nullptr; schedule = schedule->sequel.get()) {
      for (const algorithms::Step& step : schedule->steps) {
        const bool is_loan = step.action == algorithms::Action::kSendKeepSlot;
        if ((step.action != algorithms::Action::kSend && !is_loan) || host_of[step.peer] == host_of[rank]) continue;
        const double amount = share * (step.partial ? widening : step.width);
        for (const bool is_reply : {false, true}) {
          if (is_reply && !is_loan) continue;
          all.total += amount;
          all.busiest = std::max({all.busiest, loads[{host_of[rank], is_reply}] += amount,
                                  loads[{host_of[step.peer], !is_reply}] += amount});
        }
      }
    }
  }
  return all;
}

Crossings all_reduce_crossings(const Fabric& fabric, rw_dtype type = RW_F32) {
  const auto choose = [&](const ScheduleCache& cache) -> const Schedule& { return cache.all_reduce(kLarge, type); };
  return crossings(fabric, choose, 0, type == RW_BF16 ? 2 : 1);
}

constexpr double kRounding = 1e-9;

std::vector<Layout> adjacent_layouts() {
  return {adjacent({2, 2}),    adjacent({4, 4}),     adjacent({3, 3, 3}),         adjacent({2, 2, 2}),
          adjacent({8, 3, 5}), adjacent({1, 6}),     adjacent({2, 1, 1}),         adjacent(std::vector(8, 4)),
          adjacent({40, 40}),  adjacent({64, 1, 8}), adjacent(std::vector(12, 6))};
}

TEST(BetweenHosts, ALargeAllReduceOfF32HasARingsBytes) {
  for (const Layout& layout : adjacent_layouts()) {
    const auto hosts = static_cast<double>(layout.hosts().size());
    const Crossings sent = all_reduce_crossings(fabric_on(layout));
    EXPECT_NEAR(sent.total, 2 * (hosts - 1), kRounding) << fmt::format("{}", layout.host_of);
    EXPECT_NEAR(sent.busiest, hosts == 2 ? 1 : 2, kRounding);
  }
}

TEST(BetweenHosts, RanksThatAreNotAdjacentCostMoreUnlessAnyOrderWillDo) {
  Fabric fabric = fabric_on(dealt(2, 4));
  EXPECT_NEAR(all_reduce_crossings(fabric).total, 5, kRounding);
  fabric.any_order = true;
  EXPECT_NEAR(all_reduce_crossings(fabric).total, 2, kRounding);
}

TEST(BetweenHosts, TheBusiestLinkNeverCarriesMoreThanInAFlatSchedule) {
  for (const Layout& layout : many_layouts()) {
    SCOPED_TRACE(fmt::format("{}", layout.host_of));
    Fabric flat = fabric_on(layout);
    flat.forced = Algorithm::kTwoShot;
    for (const rw_dtype type : {RW_F32, RW_BF16}) {
      EXPECT_LE(all_reduce_crossings(fabric_on(layout), type).busiest, all_reduce_crossings(flat).busiest + kRounding);
      const auto scatter = [&](std::size_t bytes) {
        const auto choose = [&](const ScheduleCache& cache) -> const Schedule& {
          return cache.reduce_scatter(bytes, type, RW_SUM);
        };
        return crossings(fabric_on(layout), choose, size_of(layout), type == RW_BF16 ? 2 : 1).busiest;
      };
      EXPECT_LE(scatter(kLarge), scatter(0) + kRounding);
    }
  }
  // A running sum of bf16 is twice as large as its elements, and would put 2 on the link.
  EXPECT_NEAR(all_reduce_crossings(fabric_on(adjacent({2, 2})), RW_BF16).busiest, 1.5, kRounding);
}

TEST(BetweenHosts, ARingOfCablesPassesTheSumOnOnlyIfItsHostsAreInOrder) {
  const auto passes_on = [](const std::vector<int>& place_of_host) {
    const int hosts = static_cast<int>(place_of_host.size());
    Layout layout = adjacent(std::vector(hosts, 2));
    for (const int from : place_of_host) {
      std::vector<int>& hops = layout.hops.emplace_back();
      for (const int to : place_of_host) hops.push_back(std::min(std::abs(from - to), hosts - std::abs(from - to)));
    }
    return ScheduleCache({0, 2 * hosts}, fabric_on(layout)).all_reduce(kLarge).has_partials;
  };
  EXPECT_TRUE(passes_on({0, 1, 2, 3, 4}));
  EXPECT_FALSE(passes_on({0, 2, 4, 1, 3}));
}

TEST(BetweenHosts, SmallCallsAndForcedAlgorithmsKeepTheirSchedules) {
  Fabric fabric = fabric_on(adjacent({4, 4}));
  EXPECT_EQ(ScheduleCache({0, 8}, fabric).all_reduce(8).steps.size(), 8);
  fabric.forced = Algorithm::kTwoShot;
  EXPECT_NEAR(all_reduce_crossings(fabric).total, 8, kRounding);
}

TEST(BetweenHosts, GatheredAndBroadcastDataEntersEachHostOnce) {
  std::vector<Layout> layouts = many_layouts();
  layouts.insert(layouts.end(), {adjacent({40, 40}), dealt(12, 6)});
  for (const Layout& layout : layouts) {
    SCOPED_TRACE(fmt::format("{}", layout.host_of));
    const auto hosts = static_cast<double>(layout.hosts().size());
    const int size = size_of(layout);
    const auto gather = [](const ScheduleCache& cache) -> const Schedule& { return cache.all_gather(kLarge); };
    const bool is_ring = size > ScheduleCache::kMaxMeshRanks && hosts > 8;
    EXPECT_LE(crossings(fabric_on(layout), gather, size).total, (is_ring ? hosts : hosts - 1) + kRounding);
    for (const std::size_t bytes : {std::size_t{65536}, kLarge}) {
      const auto broadcast = [&](const ScheduleCache& cache) -> const Schedule& { return cache.broadcast(bytes, 1); };
      EXPECT_NEAR(crossings(fabric_on(layout), broadcast).total, hosts - 1, kRounding);
    }
  }
}

TEST(BetweenHosts, AReductionCrossesEachPairOfHostsOnceAndThenGoesToItsOwner) {
  for (const Layout& layout : {adjacent({4, 4}), adjacent({3, 3, 3}), adjacent({8, 3, 5}), adjacent({40, 40})}) {
    const algorithms::Groups hosts = layout.hosts();
    const auto count = static_cast<double>(hosts.size());
    const auto scatter = [](const ScheduleCache& cache) -> const Schedule& {
      return cache.reduce_scatter(kLarge, RW_F32, RW_SUM);
    };
    EXPECT_NEAR(crossings(fabric_on(layout), scatter, size_of(layout)).total,
                count - static_cast<double>(hosts.back().size()) / size_of(layout), kRounding);
    const auto reduce = [](const ScheduleCache& cache) -> const Schedule& { return cache.reduce(kLarge, 0); };
    EXPECT_NEAR(crossings(fabric_on(layout), reduce).total, count, kRounding);
  }
}

}  // namespace
}  // namespace rw::test
