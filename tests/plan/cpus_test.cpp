#include <numeric>

#include "plan/clusters.hpp"
#include "support/scratch_directory.hpp"
#include "transport/channel.hpp"

namespace rw::test {
namespace {

using testing::ElementsAre;
using testing::SizeIs;
using CpuLists = std::vector<std::vector<int>>;

std::vector<int> numbers_below(int count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

/// One host with a rank for each mask.
plan::PlanInputs with_masks(const std::vector<const char*>& masks) {
  plan::PlanInputs inputs = hosts(1, static_cast<int>(masks.size()));
  for (std::size_t rank = 0; rank < masks.size(); ++rank)
    inputs.ranks[rank].cpus = topology::system::parse_cpu_list(masks[rank]);
  return inputs;
}

CpuLists shares_of(const plan::PlanInputs& inputs) {
  const plan::Plan plan = plan_of(inputs);
  CpuLists shares(plan.size());
  for (int rank = 0; rank < plan.size(); ++rank) shares[rank] = plan.cpu_share(rank).cpus;
  return shares;
}

TEST(Cpus, RanksShareOutTheCoresThatSeveralMayUse) {
  EXPECT_EQ(shares_of(with_masks({"4-6", "0-1"})), CpuLists({{4, 5, 6}, {0, 1}}));
  EXPECT_EQ(shares_of(with_masks({"0-6", "0-6", "0-6"})), CpuLists({{0, 1, 2}, {3, 4}, {5, 6}}));
  EXPECT_EQ(shares_of(with_masks({"0-5", "0-1"})), CpuLists({{2, 3, 4, 5}, {0, 1}}));
  // The rank that is left without a core runs on one of the first two.
  EXPECT_EQ(shares_of(with_masks({"0-1", "0-1", "0-1", "0-3"})), CpuLists({{}, {}, {}, {2, 3}}));
  EXPECT_THAT(shares_of(with_masks({"0-99", "0-99"})), testing::Each(SizeIs(plan::kMaxThreads)));
}

TEST(Cpus, TheThreadsOfOneCoreCountOnce) {
  plan::PlanInputs inputs = with_masks({"0-7", "0-7"});
  inputs.host_infos[0].cores.core_of = {0, 1, 2, 3, 0, 1, 2, 3};
  EXPECT_EQ(shares_of(inputs), CpuLists({{0, 1}, {2, 3}}));
  inputs.ranks = with_masks({"0-3", "4-7"}).ranks;
  EXPECT_EQ(shares_of(inputs), CpuLists({{0, 1}, {6, 7}}));
}

TEST(Cpus, ContainersOnOneMachineShareItsCoresAndARelayKeepsOne) {
  plan::PlanInputs inputs = hosts(2);
  for (plan::RankFacts& rank : inputs.ranks) rank.cpus = numbers_below(4);
  EXPECT_THAT(shares_of(inputs), testing::Each(SizeIs(4)));
  EXPECT_THAT(plan::share_cpus(inputs, 0, true).at(0).cpus, SizeIs(3));
  inputs.host_infos[1].kernel = inputs.host_infos[0].kernel;
  EXPECT_EQ(shares_of(inputs), CpuLists({{0, 1}, {2, 3}}));
}

TEST(Cpus, AQuotaIsSharedByTheRanksUnderIt) {
  plan::PlanInputs inputs = with_masks({"0-15", "0-15"});
  const auto under = [&](std::vector<topology::system::CpuQuota> first,
                         std::vector<topology::system::CpuQuota> second) {
    inputs.ranks[0].quotas = std::move(first);
    inputs.ranks[1].quotas = std::move(second);
    return plan_of(inputs);
  };
  EXPECT_TRUE(under({{1, 1.5}}, {{1, 1.5}}).crowded());
  EXPECT_TRUE(under({{1, 1.5}}, {{1, 1.5}}).cpu_share(1).is_rationed);
  EXPECT_FALSE(under({{1, 1.5}}, {{2, 1.5}}).crowded());
  EXPECT_FALSE(under({{1, 2}}, {{1, 2}}).crowded());
  EXPECT_TRUE(under({{1, 1}, {2, 4}}, {{1, 1}, {3, 4}}).crowded());
  EXPECT_TRUE(under({{1, 0.5}}, {}).crowded());
  EXPECT_FALSE(under({{1, 0.5}}, {}).cpu_share(1).is_rationed);

  under({{1, 7}}, {{1, 7}, {2, 2}});
  EXPECT_THAT(shares_of(inputs), ElementsAre(SizeIs(3), SizeIs(2)));
  inputs.ranks[0].max_threads = 1;
  EXPECT_THAT(shares_of(inputs), ElementsAre(SizeIs(1), SizeIs(2)));

  plan::PlanInputs never_throttled = hosts(1, 4);
  for (plan::RankFacts& rank : never_throttled.ranks) rank.quotas = {{1, 2}};
  EXPECT_FALSE(plan_of(never_throttled).cpu_share(0).is_rationed);
}

TEST(Cpus, SlotsAreWideOnlyIfAllRanksHaveSeveralCores) {
  const std::vector<int> both = {0, 1};
  EXPECT_EQ(plan_of(with_masks({"0-3", "4-8"})).slot_bytes(both), 256 << 10);
  EXPECT_EQ(plan_of(with_masks({"0-3", "4-8"})).chunk_bytes(both), 64 << 10);
  EXPECT_EQ(plan_of(with_masks({"0-3", "4"})).slot_bytes(both), 64 << 10);
  for (int size = 1; size <= 16; ++size) {
    const plan::Plan plan = plan_of(with_masks(std::vector<const char*>(size, "0-255")));
    EXPECT_LT(2 * size * transport::Channel::arena_bytes(plan.slot_bytes(numbers_below(size))), 50 << 20) << size;
  }
}

TEST(Cpus, ThresholdsFollowTheCaches) {
  const auto thresholds = [](const topology::system::Cores& cores, int size) {
    plan::PlanInputs inputs = with_masks(std::vector<const char*>(size, "0-15"));
    inputs.host_infos[0].cores = cores;
    const plan::Thresholds derived = plan_of(inputs).thresholds(numbers_below(size));
    return std::array{derived.one_shot_bytes, derived.min_direct_bytes, derived.max_owned_bytes,
                      derived.max_claimed_bytes};
  };
  const topology::system::Cores epyc{{}, 2, 32 << 20, 32 << 10, true};
  EXPECT_THAT(thresholds(epyc, 2), ElementsAre(2048, 16384, 0, 16 << 20));
  EXPECT_THAT(thresholds(epyc, 16), ElementsAre(2048, 16384, 0, 4 << 20));
  EXPECT_EQ(thresholds({}, 2), thresholds(epyc, 2));
  EXPECT_THAT(thresholds({{}, 1, 38 << 20, 32 << 10, false}, 2), ElementsAre(2048, 4096, 4096, 0)) << "Skylake";
  EXPECT_THAT(thresholds({{}, 1, 54 << 20, 48 << 10, false}, 2), ElementsAre(3072, 4096, 6144, 0)) << "Ice Lake";
  EXPECT_THAT(thresholds({{}, 1, 32 << 20, 48 << 10, true}, 2), ElementsAre(8192, 24576, 0, 16 << 20)) << "Zen 5";
}

TEST(Cpus, CoresAndCachesAreReadFromSysfs) {
  const ScratchDirectory tree;
  const topology::system::SystemRoot root(tree.path());
  EXPECT_EQ(topology::system::read_cores(root).l1_bytes, 0);
  tree.write("/sys/devices/system/cpu/online", "0-7\n");
  for (int cpu = 0; cpu < 8; ++cpu) {
    const std::string folder = fmt::format("/sys/devices/system/cpu/cpu{}/", cpu);
    const auto add_cache = [&](int index, const char* level, const char* type, const char* size, const char* cpus) {
      for (const auto& [file, text] :
           {std::pair("level", level), {"type", type}, {"size", size}, {"shared_cpu_list", cpus}})
        tree.write(fmt::format("{}cache/index{}/{}", folder, index, file), text);
    };
    tree.write(folder + "topology/thread_siblings_list", fmt::format("{},{}", cpu % 4, cpu % 4 + 4));
    add_cache(0, "1", "Data", "48K", "");
    add_cache(1, "1", "Instruction", "32K", "");
    add_cache(2, "2", "Unified", "1024K", "");
    add_cache(3, "3", "Unified", cpu % 4 < 2 ? "16384K" : "8192K", cpu % 4 < 2 ? "0-1,4-5" : "2-3,6-7");
  }
  const topology::system::Cores cores = topology::system::read_cores(root);
  EXPECT_THAT(cores.core_of, ElementsAre(0, 1, 2, 3, 0, 1, 2, 3));
  EXPECT_EQ(cores.l1_bytes, 48 << 10);
  EXPECT_EQ(cores.last_caches, 2);
  EXPECT_EQ(cores.last_cache_bytes, 8 << 20);
}

TEST(Cpus, ACgroupIsKnownAgainUnderAnotherPath) {
  const ScratchDirectory host;
  host.write("/proc/self/cgroup", "0::/pod/a\n");
  host.write("/sys/fs/cgroup/pod/cpu.max", "300000 100000\n");
  host.write("/sys/fs/cgroup/pod/a/cpu.max", "50000 100000\n");
  const ScratchDirectory container;
  container.write("/proc/self/cgroup", "2:cpu,cpuacct:/\n");
  container.link("/sys/fs/cgroup/cpu", host.path() + "/sys/fs/cgroup/pod/a");

  const auto outside = topology::system::read_cpu_quotas(topology::system::SystemRoot(host.path()));
  const auto inside = topology::system::read_cpu_quotas(topology::system::SystemRoot(container.path()));
  ASSERT_THAT(outside, SizeIs(2));
  ASSERT_THAT(inside, SizeIs(1));
  EXPECT_EQ(outside[0].cpus, 3);
  EXPECT_EQ(inside[0].cpus, 0.5);
  EXPECT_EQ(inside[0].cgroup, outside[1].cgroup);
  EXPECT_NE(inside[0].cgroup, outside[0].cgroup);
}

}  // namespace
}  // namespace rw::test
