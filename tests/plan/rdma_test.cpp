// What the plan does for the speed of RDMA.
#include <numeric>

#include "plan/clusters.hpp"
#include "transport/channel.hpp"

namespace rw::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// Four rails on a switch: r0 and r1 beside CPUs 0 to 3, and r2 and r3 beside CPUs 4 to 7.
plan::PlanInputs two_sockets(int count, int ranks_each) {
  plan::PlanInputs inputs = hosts(count, ranks_each);
  for (int host = 0; host < count; ++host) {
    for (int rail = 0; rail < 4; ++rail) {
      const std::string device = fmt::format("r{}", rail);
      add_port(inputs.host_infos[host], "e" + device, fmt::format("10.1.{}.{}/24", rail, host + 1), device, 400);
      topology::MachineNic& nic = inputs.host_infos[host].machine.nics.emplace_back();
      nic.name = device;
      nic.placement = {rail / 2, rail < 2 ? "0-3" : "4-7"};
    }
  }
  return inputs;
}

TEST(NearestRails, RanksThatAreBoundToASocketUseItsRails) {
  plan::PlanInputs inputs = two_sockets(3, 3);
  const std::vector<std::vector<int>> bindings = {{0, 1}, {6}, {3, 4}};
  for (std::size_t rank = 0; rank < inputs.ranks.size(); ++rank) inputs.ranks[rank].cpus = bindings[rank % 3];
  const plan::Plan plan = plan_of(inputs);
  EXPECT_THAT(paths(plan, 0, 3), ElementsAre("r0>r0", "r1>r1"));
  EXPECT_THAT(paths(plan, 4, 1), ElementsAre("r2>r2", "r3>r3"));
  EXPECT_THAT(plan.route(0, 3).reason, HasSubstr("4 rails, of which they use the nearest 2"));
  EXPECT_EQ(plan.route(4, 1).paths[0][0].near.numa_node, 1);
  // An unbound rank follows a bound one. Between different sockets, or with no binding, no rail is nearer.
  EXPECT_THAT(paths(plan, 2, 4), ElementsAre("r2>r2", "r3>r3"));
  EXPECT_EQ(paths(plan, 0, 4).size(), 4);
  EXPECT_EQ(paths(plan, 2, 5).size(), 4);

  for (const char* port : {"er0", "er1"}) take_down(inputs.host_infos[0], port);
  EXPECT_THAT(paths(plan_of(inputs), 0, 3), ElementsAre("r2>r2", "r3>r3"));
}

TEST(RdmaSlots, ALinkHoldsWhat400GigabitsCarryIn10Microseconds) {
  for (const int count : {2, 8, 9, 128}) {
    std::vector<int> members(8 * count);
    std::iota(members.begin(), members.end(), 0);
    EXPECT_GE(transport::Channel::kSlots * plan_of(two_sockets(count, 8)).slot_bytes(members), 500'000) << count;
  }
}

TEST(RdmaSlots, TheNicWritesThemUnlessARelayOrTheMemlockLimitIsInTheWay) {
  plan::PlanInputs inputs = ring({0, 1, 2, 3}, 2, true);
  inputs.host_infos[1].lockable_bytes = 8 << 20;
  const plan::Plan plan = plan_of(inputs);
  EXPECT_TRUE(plan.route(2, 3).nic_writes_slots);
  EXPECT_FALSE(plan.route(0, 2).nic_writes_slots);
  EXPECT_TRUE(plan.route(2, 3).lands_in_order);
  for (const int count : {2, 3}) EXPECT_FALSE(plan_of(two_sockets(count, 1)).route(0, 1).lands_in_order);
  for (const int neighbour : {0, 2}) {
    EXPECT_FALSE(plan.route(neighbour, 1).nic_writes_slots);
    EXPECT_THAT(plan.route(neighbour, 1).reason, HasSubstr("the memlock limit on h1 is only 8192 KiB"));
  }
}

}  // namespace
}  // namespace rw::test
