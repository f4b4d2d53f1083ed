#include "plan/clusters.hpp"
#include "rankwire/checks/cable_review.hpp"

namespace rw::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

/// For each DGX Spark, the addresses of ports 0a, 0b, 1a and 1b after `prefix`. Port 0 goes to the next one's port 1.
plan::PlanInputs sparks(const std::string& prefix, const std::vector<std::array<std::string, 4>>& table) {
  constexpr std::array kInterfaces = {"enp1s0f0np0", "enP2p1s0f0np0", "enp1s0f1np1", "enP2p1s0f1np1"};
  constexpr std::array kDevices = {"rocep1s0f0", "roceP2p1s0f0", "rocep1s0f1", "roceP2p1s0f1"};
  plan::PlanInputs inputs = hosts(static_cast<int>(table.size()), 1, 10);
  for (std::size_t host = 0; host < table.size(); ++host) {
    for (std::size_t port = 0; port < 4; ++port) {
      add_port(inputs.host_infos[host], kInterfaces[port],
               table[host][port].empty() ? "" : prefix + table[host][port] + "/24", kDevices[port], 200);
    }
  }
  return inputs;
}

TEST(Cabling, EveryPublishedSparkRingPairsPortZeroWithTheNextPortOne) {
  for (const plan::PlanInputs& inputs :
       {sparks("192.168.", {{"0.1", "1.1", "2.1", "3.1"}, {"4.1", "5.1", "0.2", "1.2"}, {"2.2", "3.2", "4.2", "5.2"}}),
        sparks("192.168.", {{"0.1", "0.2", "1.1", "1.2"}, {"2.1", "2.2", "0.3", "0.4"}, {"1.3", "1.4", "2.3", "2.4"}}),
        sparks("192.168.", {{"177.11", "178.11", "187.11", "188.11"},
                            {"197.12", "198.12", "177.12", "178.12"},
                            {"187.13", "188.13", "197.13", "198.13"}}),
        sparks("10.20.", {{"0.11", "1.11", "6.11", "7.11"},
                          {"2.12", "3.12", "0.12", "1.12"},
                          {"4.13", "5.13", "2.13", "3.13"},
                          {"6.14", "7.14", "4.14", "5.14"}})}) {
    const plan::Plan plan = plan_of(inputs);
    for (int rank = 0; rank < plan.size(); ++rank) {
      EXPECT_THAT(paths(plan, rank, (rank + 1) % plan.size()),
                  ElementsAre("rocep1s0f0>rocep1s0f1", "roceP2p1s0f0>roceP2p1s0f1"));
    }
    EXPECT_EQ(plan.has_relays(), plan.size() == 4);
    EXPECT_EQ(tool::checks::shape_of(plan).kind, tool::checks::CablingShape::Kind::kRing);
  }
  const plan::Plan bare_twins = plan_of(sparks(
      "10.10.", {{"1.1", "", "4.1", ""}, {"2.2", "", "1.2", ""}, {"3.3", "", "2.3", ""}, {"4.4", "", "3.4", ""}}));
  EXPECT_THAT(paths(bare_twins, 0, 1), ElementsAre("rocep1s0f0>rocep1s0f1"));
  EXPECT_THAT(bare_twins.route(0, 2).relays(), ElementsAre(1, 3));
}

TEST(Cabling, AShuffledRingRelaysByTheShortestWayAndBothWaysToTheOppositeHost) {
  const plan::Plan plan = plan_of(ring({3, 0, 5, 1, 4, 2}, 2, true));
  EXPECT_THAT(plan.route(3, 5).relays(), ElementsAre(0));
  EXPECT_THAT(paths(plan, 3, 5), ElementsAre("rnext0>rprev0 rnext0>rprev0", "rnext1>rprev1 rnext1>rprev1"));
  EXPECT_THAT(paths(plan, 5, 3), ElementsAre("rprev0>rnext0 rprev0>rnext0", "rprev1>rnext1 rprev1>rnext1"));
  EXPECT_THAT(plan.route(3, 1).relays(), UnorderedElementsAre(0, 5, 4, 2));
  EXPECT_EQ(plan.route(3, 1).paths.size(), 4);
  EXPECT_THAT(plan.route(3, 1).reason, HasSubstr("both ways round"));
  EXPECT_THAT(tool::checks::shape_of(plan).order, ElementsAre(0, 3, 2, 4, 1, 5));
}

TEST(Cabling, PeersMayHaveDifferentNumbersOfRailsAndTinySubnets) {
  plan::PlanInputs inputs = hosts(3);
  add_port(inputs.host_infos[0], "a", "10.1.0.0/31");
  add_port(inputs.host_infos[1], "b", "10.1.0.1/31");
  add_port(inputs.host_infos[1], "c", "10.1.0.2/31");
  add_port(inputs.host_infos[2], "d", "10.1.0.3/31");
  add_port(inputs.host_infos[1], "e", "10.1.0.5/30");
  add_port(inputs.host_infos[2], "f", "10.1.0.6/30");
  EXPECT_THAT(paths(plan_of(inputs), 0, 2), ElementsAre("a>b c>d", "a>b e>f"));
}

TEST(Cabling, AWireWithTwoAddressesIsOneRailAndIpv6AloneWillDo) {
  plan::PlanInputs inputs = hosts(2);
  for (const int host : {0, 1}) {
    add_port(inputs.host_infos[host], "dual", fmt::format("10.1.0.{}/24", host + 1))
        .addresses.push_back({fmt::format("fd00:1::{}", host + 1), 64});
    add_port(inputs.host_infos[host], "six", fmt::format("fd00:2::{}/64", host + 1), "rsix");
  }
  EXPECT_THAT(paths(plan_of(inputs), 0, 1), ElementsAre("rsix>rsix"));
  inputs.transport = Transport::kTcp;
  EXPECT_THAT(paths(plan_of(inputs), 0, 1), ElementsAre("dual>dual", "six>six"));
}

TEST(Cabling, OnASwitchAPortPairsWithItsCounterpartAndSlowPortsAreLeftOut) {
  plan::PlanInputs inputs = hosts(3);
  for (int host = 0; host < 3; ++host) {
    add_port(inputs.host_infos[host], "c", fmt::format("10.1.0.{}/24", 30 + host), "mlx5_10", 200);
    add_port(inputs.host_infos[host], "b", fmt::format("10.2.0.{}/24", 20 + host), "mlx5_3", 25);
    if (host != 2) add_port(inputs.host_infos[host], "a", fmt::format("10.1.0.{}/24", 10 + host), "mlx5_2", 200);
  }
  const plan::Plan plan = plan_of(inputs);
  EXPECT_THAT(paths(plan, 0, 1), ElementsAre("mlx5_2>mlx5_2", "mlx5_10>mlx5_10"));
  EXPECT_THAT(paths(plan, 2, 0), ElementsAre("mlx5_10>mlx5_10"));
  EXPECT_FALSE(plan.has_relays());
}

TEST(Cabling, InfiniBandPortsPairByLid) {
  plan::PlanInputs inputs = hosts(3);
  for (int host = 0; host < 3; ++host) {
    for (const int port : {1, 2}) {
      inputs.host_infos[host].machine.network.rdma_ports.push_back({"mlx4_0",
                                                                    port,
                                                                    "ACTIVE",
                                                                    "InfiniBand",
                                                                    "",
                                                                    "",
                                                                    56,
                                                                    {{fmt::format("fe80::{}:{}", host + 1, port)}},
                                                                    10 * host + port});
    }
  }
  const plan::Plan plan = plan_of(inputs);
  EXPECT_THAT(paths(plan, 1, 2), ElementsAre("mlx4_0>mlx4_0", "mlx4_0:2>mlx4_0:2"));
  EXPECT_EQ(plan.route(1, 2).paths[1][0].far.address_text(), "LID 22");
  EXPECT_EQ(plan.route(1, 2).paths[1][0].call_ip, "10.99.0.3");
}

TEST(Cabling, ARoutedFabricPairsThePortsThatHaveAGateway) {
  plan::PlanInputs inputs = hosts(3);
  for (int host = 0; host < 3; ++host) {
    for (const int rail : {0, 1}) {
      add_port(inputs.host_infos[host], fmt::format("e{}", rail), fmt::format("10.{}.{}.0/31", rail, host),
               fmt::format("r{}", rail))
          .has_gateway = true;
    }
    add_port(inputs.host_infos[host], "lone", fmt::format("10.7.{}.1/24", host), "rlone");
  }
  const plan::Plan plan = plan_of(inputs);
  EXPECT_THAT(paths(plan, 0, 2), ElementsAre("r0>r0", "r1>r1"));
  EXPECT_THAT(plan.route(0, 2).reason, HasSubstr("routers"));
}

TEST(Cabling, TheManagementNetworkCarriesDataOnlyIfItIsFasterOrNeeded) {
  const auto with_speeds = [](std::uint64_t management_mbps) {
    plan::PlanInputs inputs = ring({0, 1, 2, 3}, 2, false);
    for (plan::HostInfo& host_info : inputs.host_infos) {
      for (topology::net::NetworkInterface& interface : host_info.machine.network.interfaces)
        interface.speed_mbps = interface.name == "mgmt" ? management_mbps : 10'000;
    }
    return inputs;
  };
  for (const plan::PlanInputs& inputs : {ring({0, 1, 2, 3}, 2, false), with_speeds(1'000), with_speeds(20'000)}) {
    EXPECT_THAT(paths(plan_of(inputs), 0, 2), AllOf(testing::SizeIs(4), Each(testing::Not(HasSubstr("mgmt")))));
    EXPECT_EQ(plan_of(inputs).control_address(0, 1).ip, "10.99.0.2");
  }
  EXPECT_THAT(paths(plan_of(with_speeds(100'000)), 0, 1), ElementsAre("mgmt>mgmt"));

  plan::PlanInputs halves = ring({0, 1, 2, 3}, 1, false);
  take_down(halves.host_infos[0], "next0");
  take_down(halves.host_infos[2], "next0");
  EXPECT_THAT(paths(plan_of(halves), 0, 2), ElementsAre("mgmt>mgmt"));
}

TEST(Cabling, TwoHostsThatMeetOverOneOfTwoEqualPortsUseBoth) {
  plan::PlanInputs inputs = hosts(2, 1, 10);
  for (const int host : {0, 1}) {
    add_port(inputs.host_infos[host], "a", fmt::format("10.1.0.{}/24", host + 1), "ra", 200);
    add_port(inputs.host_infos[host], "b", fmt::format("10.2.0.{}/24", host + 1), "rb", 200);
    inputs.host_infos[host].bootstrap_ip = fmt::format("10.1.0.{}", host + 1);
  }
  EXPECT_THAT(paths(plan_of(inputs), 0, 1), ElementsAre("ra>ra", "rb>rb"));
}

TEST(Cabling, TwoHostsPreferTheirLanToATunnel) {
  plan::PlanInputs inputs = hosts(2, 1, 1);
  for (const int host : {0, 1}) add_port(inputs.host_infos[host], "wg0", fmt::format("10.8.0.{}/24", host + 1));
  EXPECT_THAT(paths(plan_of(inputs), 0, 1), ElementsAre("mgmt>mgmt"));
}

TEST(Cabling, InALargeJobAPortThatFailedWithThreeHostsIsNotTriedWithTheRest) {
  plan::PlanInputs inputs = hosts(70);
  for (int host = 0; host < 70; ++host) {
    for (const int rail : {0, 1}) {
      add_port(inputs.host_infos[host], fmt::format("e{}", rail), fmt::format("10.{}.0.{}/24", rail, host + 1),
               fmt::format("r{}", rail));
    }
  }
  for (const int host : {1, 2, 3}) {
    EXPECT_THAT(paths(plan_of(inputs), 9, 40), UnorderedElementsAre("r0>r0", "r1>r1"));
    inputs.failed_links.push_back({9, host, Transport::kVerbs, "the probe did not arrive", "r0", "r0"});
  }
  EXPECT_THAT(paths(plan_of(inputs), 9, 40), ElementsAre("r1>r1"));
  EXPECT_THAT(paths(plan_of(inputs), 1, 40), UnorderedElementsAre("r0>r0", "r1>r1"));
}

TEST(Cabling, ARefusalNamesTheDeadLinkThatPartsTheHosts) {
  plan::PlanInputs inputs = ring({0, 1, 2, 3}, 2, true);
  inputs.transport = Transport::kVerbs;
  for (const char* port : {"next0", "next1", "prev0", "prev1"}) take_down(inputs.host_infos[1], port);
  inputs.failed_links.push_back({2, 3, Transport::kVerbs, "the probe did not arrive", "rnext0", "rprev0"});
  take_down(inputs.host_infos[3], "next1");
  add_port(inputs.host_infos[1], "spare", "10.50.0.1/24", "rspare");
  EXPECT_THAT(refusal_of(inputs), AllOf(HasSubstr("rank 1 (h1 "), HasSubstr("no other way joins")));
}

TEST(Cabling, ARingWithADeadCableRunsAsALineAndNamesBothEnds) {
  plan::PlanInputs down = ring({0, 2, 1, 3}, 2, true);
  plan::PlanInputs struck = down;
  for (const std::string rail : {"0", "1"}) {
    take_down(down.host_infos[2], "next" + rail);
    struck.failed_links.push_back(
        {1, 2, Transport::kVerbs, "the probe did not arrive", "rprev" + rail, "rnext" + rail});
  }
  for (plan::PlanInputs inputs : {down, struck}) {
    const plan::Plan plan = plan_of(inputs);
    EXPECT_THAT(plan.route(2, 1).relays(), ElementsAre(0, 3));
    EXPECT_EQ(plan.route(2, 1).transport, Transport::kVerbs);
    EXPECT_THAT(plan.route(2, 1).reason, HasSubstr("is dead"));
    const std::vector<tool::Finding> findings = tool::checks::find_dead_links(plan, tool::Level::kWarn);
    ASSERT_EQ(findings.size(), 1);
    EXPECT_EQ(findings[0].code, "dead-link");
    EXPECT_THAT(findings[0].hosts, ElementsAre("h1", "h2"));
    EXPECT_THAT(findings[0].message, HasSubstr("rank 1 (h1 rprev0 10.2.0.2/24) and rank 2 (h2 rnext0 10.2.0.1/24)"));
    inputs.fallback = Fallback::kError;
    EXPECT_THAT(refusal_of(inputs), AllOf(HasSubstr("rank 1 (h1"), HasSubstr("RANKWIRE_FALLBACK=error")));
  }
}

TEST(Cabling, ADeadCableIsSuspectedEvenIfItsAddressesWentWithIt) {
  plan::PlanInputs inputs = sparks("10.10.", {{"1.1", "", "", ""}, {"2.2", "", "1.2", ""}, {"", "", "2.3", ""}});
  EXPECT_THAT(tool::checks::find_dead_links(plan_of(inputs), tool::Level::kWarn), IsEmpty());
  take_down(inputs.host_infos[0], "enp1s0f1np1");
  take_down(inputs.host_infos[2], "enp1s0f0np0");
  EXPECT_THAT(tool::checks::find_dead_links(plan_of(inputs), tool::Level::kWarn),
              ElementsAre(testing::Field(&tool::Finding::hosts, ElementsAre("h0", "h2"))));
}

TEST(Cabling, AHostThatRdmaNoLongerReachesGetsTcpWithTheReason) {
  plan::PlanInputs inputs = ring({0, 1, 2}, 1, true);
  for (topology::net::RdmaPort& port : inputs.host_infos[2].machine.network.rdma_ports) port.trouble = "cannot open it";
  const plan::Plan plan = plan_of(inputs);
  EXPECT_EQ(plan.route(0, 1).transport, Transport::kVerbs);
  EXPECT_THAT(paths(plan, 1, 2), ElementsAre("next0>prev0"));
  EXPECT_THAT(plan.route(1, 2).reason, HasSubstr("h2 cannot use RDMA: cannot open it"));
  inputs.transport = Transport::kVerbs;
  EXPECT_THAT(refusal_of(inputs), HasSubstr("h2 cannot use RDMA"));
}

TEST(Cabling, TheAdviceForNcclFollowsTheCables) {
  const auto advice_for = [](const plan::PlanInputs& inputs) {
    std::vector<std::string> pending;
    for (const tool::checks::Advice& advice : tool::checks::advise(plan_of(inputs)))
      pending.push_back(advice.variable + '=' + advice.value);
    return pending;
  };
  EXPECT_THAT(
      advice_for(ring({0, 2, 1, 3}, 1, true)),
      ElementsAre("NCCL_SOCKET_IFNAME==mgmt", "GLOO_SOCKET_IFNAME=mgmt", "NCCL_IB_HCA==rnext0,rprev0",
                  "NCCL_IB_SUBNET_AWARE_ROUTING=1", "NCCL_IB_MERGE_NICS=0", "NCCL_NET_PLUGIN=none", "NCCL_ALGO=Ring"));
  EXPECT_THAT(advice_for(ring({0, 1, 2}, 1, true)), testing::Not(testing::Contains("NCCL_ALGO=Ring")));
  EXPECT_THAT(advice_for(ring({0, 1, 2}, 1, false)), testing::Contains("NCCL_IB_DISABLE=1"));
  EXPECT_THAT(advice_for(hosts(1, 2)), IsEmpty());
}

}  // namespace
}  // namespace rw::test
