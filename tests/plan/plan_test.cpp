#include <numeric>

#include "algorithms/schedule_cache.hpp"
#include "plan/clusters.hpp"
#include "transport/channel.hpp"

namespace rw::test {
namespace {

using testing::HasSubstr;

std::vector<int> everyone(const plan::Plan& plan) {
  std::vector<int> ranks(plan.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

plan::PlanInputs with(plan::PlanInputs inputs, Transport transport, std::vector<plan::FailedLink> failed_links = {}) {
  inputs.transport = transport;
  inputs.failed_links = std::move(failed_links);
  return inputs;
}

TEST(Plan, UsesSharedMemoryWithinAHostAndTcpBetween) {
  const plan::Plan plan = plan_of(hosts(2, 2));
  EXPECT_EQ(plan.route(0, 1).transport, Transport::kShm);
  EXPECT_EQ(plan.route(1, 2).transport, Transport::kTcp);
  EXPECT_THAT(plan.route(2, 1).reason, HasSubstr("different hosts"));
  EXPECT_THAT(paths(plan, 0, 3), testing::ElementsAre("mgmt>mgmt"));
  EXPECT_FALSE(plan.all_mapped(everyone(plan)));
  EXPECT_TRUE(plan.all_mapped(std::vector{3, 2}));
}

TEST(Plan, HostsWithOneNameAreToldApart) {
  plan::PlanInputs inputs = hosts(2);
  inputs.host_infos[1].host = inputs.host_infos[1].kernel = "h0";
  inputs.host_infos[1].stack = "another namespace";
  EXPECT_EQ(plan_of(inputs).route(0, 1).transport, Transport::kTcp);
}

TEST(Plan, GoesRoundAStruckLinkInBothDirectionsAndSaysWhy) {
  const plan::Plan plan = plan_of(with(hosts(1, 3), Transport::kAuto, {{2, 1, Transport::kShm, "bytes lost"}}));
  EXPECT_EQ(plan.route(1, 2).transport, Transport::kTcp);
  EXPECT_THAT(plan.route(2, 1).reason, HasSubstr("bytes lost"));
  EXPECT_EQ(plan.route(0, 1).transport, Transport::kShm);
  EXPECT_NE(plan.digest(), plan_of(hosts(1, 3)).digest());
}

TEST(Plan, RefusesANamedTransportThatCannotBeHad) {
  EXPECT_THAT(refusal_of(with(hosts(2), Transport::kShm)), HasSubstr("rank 1 on h1"));
  EXPECT_THAT(refusal_of(with(hosts(1), Transport::kVerbs)), HasSubstr("h0 has no RDMA device"));
  EXPECT_THAT(refusal_of(with(hosts(1, 2), Transport::kShm, {{0, 1, Transport::kShm, "x"}})),
              HasSubstr("allows no other"));
  EXPECT_THAT(refusal_of(with(hosts(2), Transport::kAuto, {{0, 1, Transport::kTcp, "x", "mgmt", "mgmt"}})),
              HasSubstr("no other way joins"));
}

TEST(Plan, IsCrowdedWhenBusyThreadsOutnumberTheCpusThatTheyMayUse) {
  EXPECT_FALSE(plan_of(hosts(2, 2)).crowded());
  EXPECT_TRUE(plan_of(hosts(1, 3)).crowded());
  EXPECT_TRUE(plan_of(ring({0, 1, 2, 3}, 1, false, 2)).crowded());
  plan::PlanInputs containers = hosts(2, 2);
  containers.host_infos[1].kernel = containers.host_infos[0].kernel;
  EXPECT_TRUE(plan_of(containers).crowded());
}

TEST(Plan, KeepsARanksLinksUnder50MiBUpTo64Ranks) {
  for (int size = 1; size <= 64; ++size) {
    for (const Transport transport : {Transport::kAuto, Transport::kTcp}) {
      const plan::Plan plan = plan_of(with(hosts(1, size), transport));
      EXPECT_LT(2 * size * transport::Channel::arena_bytes(plan.slot_bytes(everyone(plan))), 50 << 20) << size;
    }
  }
}

TEST(Plan, WithAThousandHostsAnAllReduceNeedsAtMost64ConnectionsAndAHostUsesAllItsRails) {
  plan::PlanInputs inputs = hosts(1024, 8);
  for (int host = 0; host < 1024; ++host) {
    for (int rail = 0; rail < 8; ++rail) {
      add_port(inputs.host_infos[host], fmt::format("eth{}", rail),
               fmt::format("10.{}.{}.{}/16", rail, host / 200, host % 200 + 1), fmt::format("mlx5_{}", rail), 400);
    }
  }
  const plan::Plan plan = plan_of(inputs);
  algorithms::Fabric fabric;
  for (int rank = 0; rank < plan.size(); ++rank) fabric.layout.host_of.push_back(plan.host_of(rank));
  for (const int rank : {0, 1, 7, 8, 4096, 8191}) {
    std::size_t connections = 7;
    for (const int peer : algorithms::ScheduleCache::regular_peers({rank, plan.size()}, fabric))
      connections += plan.route(rank, peer).paths.size();
    EXPECT_LE(connections, 64) << rank;
  }
  std::set<std::string> rails;
  for (int rank = 0; rank < 8; ++rank) {
    for (const std::string& path : paths(plan, rank, 4096 + rank)) rails.insert(path);
  }
  EXPECT_EQ(rails.size(), 8);
}

}  // namespace
}  // namespace rw::test
