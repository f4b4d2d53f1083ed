#include <set>

#include "plan/clusters.hpp"
#include "rankwire/plan/command.hpp"
#include "rankwire/snapshot/snapshot.hpp"
#include "topology/net/addressing.hpp"
#include "topology/pastes.hpp"

namespace rw::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

std::string version1() { return sample("snapshot/version1.json"); }

std::vector<std::string> differences(const std::string& first, const std::string& second) {
  std::vector<std::string> lines;
  for (const tool::snapshot::Difference& each : tool::snapshot::compare(facts_in(first), facts_in(second))) {
    lines.push_back(fmt::format("{}: {}: {} -> {}", each.subject, each.fact, each.first, each.second));
  }
  return lines;
}

/// Through the file format, as a user's would come.
std::vector<tool::plan_command::SavedHost> saved(const plan::PlanInputs& cluster, bool is_redacted) {
  std::vector<tool::plan_command::SavedHost> hosts;
  for (const plan::HostInfo& host_info : cluster.host_infos) {
    tool::snapshot::Snapshot facts;
    facts.machine.host = host_info.host;
    facts.machine.network = host_info.machine.network;
    hosts.push_back(
        {"files/" + host_info.host + ".json",
         facts_in(tool::snapshot::write_snapshot(is_redacted ? *tool::snapshot::redact(facts, "key") : facts))});
  }
  return hosts;
}

TEST(Snapshot, Version1StillOpens) {
  const tool::snapshot::Snapshot facts = facts_in(version1());
  EXPECT_EQ(facts.machine.host, "lab-seven");
  EXPECT_EQ(facts.machine.path(0, 1).nvlink_lanes, 4);
  EXPECT_EQ(facts.machine.gpus[1].memory_bytes, std::uint64_t{24} << 30);
  EXPECT_THAT(facts.machine.nearest_nics(1), ElementsAre(0));
  EXPECT_THAT(*facts.visible.gpus, ElementsAre(1, 0));
  EXPECT_EQ(facts.machine.network.rdma_ports.at(0).gids.at(0).address, "192.0.2.7");
  EXPECT_EQ(facts.gid_tables.at(0).slots.at(1).index, 3);
  EXPECT_THAT(differences(version1(), tool::snapshot::write_snapshot(facts)), IsEmpty());
  EXPECT_THAT(differences(version1(), "Mine:\n> " + replaced(version1(), "\n", "\r\n> ")), IsEmpty());
}

TEST(Snapshot, ADamagedOneIsRefusedWithTheCause) {
  EXPECT_THAT(refusal(replaced(version1(), "\"schema\": 1", "\"schema\": 2")), HasSubstr("use a newer one"));
  EXPECT_THAT(refusal(version1().substr(0, 90)), HasSubstr("line 6: the snapshot breaks off"));
  EXPECT_THAT(refusal(replaced(version1(), "\"b\": 2", "\"b\": 3")), HasSubstr("/paths/1 is not valid"));
  EXPECT_THAT(refusal(replaced(version1(), "9000", "\"big\"")), HasSubstr("/interfaces/1/mtu is not valid"));
  EXPECT_THAT(refusal(replaced(version1(), "[1, 0]", "[2]")), HasSubstr("/visible/gpus is not valid"));
  EXPECT_THAT(refusal(replaced(version1(), "GPU-5ec2e700-1", "$(id)")), HasSubstr("/gpus is not valid"));
}

TEST(Snapshot, RedactingLeavesNothingThatIdentifiesTheMachine) {
  const tool::snapshot::Snapshot redacted = *tool::snapshot::redact(facts_in(version1()), "");
  for (const char* secret : {"lab-seven", "5ec2e70", "192.0.2.", "198.51.100.", "00aabbccddef", "bbff:fecc"}) {
    ASSERT_THAT(version1(), HasSubstr(secret));
    EXPECT_THAT(tool::snapshot::write_snapshot(redacted), Not(HasSubstr(secret)));
  }
  EXPECT_EQ(redacted.machine.full_nvlink(), true);
  EXPECT_NE(tool::snapshot::redact(facts_in(version1()), "key")->gid_tables[0].slots[1].address,
            redacted.gid_tables[0].slots[1].address);
}

TEST(Snapshot, WithoutAKeyAGuessAtAnAddressCannotBeTested) {
  std::set<std::string> stand_ins;
  for (int guess = 0; guess < 4; ++guess)
    stand_ins.insert(tool::snapshot::redact(facts_in(version1()), "")->gid_tables[0].slots[1].address);
  EXPECT_GT(stand_ins.size(), 2);
  const auto redacted = [] {
    return tool::snapshot::write_snapshot(
        *tool::snapshot::redact(facts_in(replaced(version1(), "enx00aabbccddef", "eth0")), ""));
  };
  EXPECT_THAT(differences(redacted(), redacted()), IsEmpty());
}

TEST(Snapshot, NetworksThatAreRedactedTogetherStayApart) {
  std::vector<tool::snapshot::Snapshot> hosts(400);
  for (int i = 0; i < std::ssize(hosts); ++i) {
    hosts[i].machine.network.interfaces.push_back({"eth0"});
    hosts[i].machine.network.interfaces[0].addresses = {{fmt::format("{}.{}.0.1", 10 + i / 200, i % 200), 16}};
  }
  const Result<std::vector<tool::snapshot::Snapshot>> redacted = tool::snapshot::redact_together(hosts, "");
  std::set<std::string> networks;
  for (const tool::snapshot::Snapshot& host : *redacted)
    networks.insert(topology::net::ipv4_subnet(host.machine.network.interfaces[0].addresses[0]));
  EXPECT_EQ(networks.size(), hosts.size());
}

TEST(Snapshot, RedactingTwiceMakesNoDifference) {
  const auto redacted = [] {
    return tool::snapshot::write_snapshot(
        *tool::snapshot::redact(facts_in(replaced(version1(), "enx00aabbccddef", "eth0")), "key"));
  };
  EXPECT_THAT(differences(redacted(), redacted()), IsEmpty());
}

TEST(Snapshot, TheTextAroundItIsReadToo) {
  const tool::snapshot::Snapshot facts = facts_in("With {braces}:\n" + version1() + "mlx5_9 port 1 ==> eth9 (Up)\n{}");
  EXPECT_EQ(facts.machine.host, "lab-seven");
  EXPECT_EQ(facts.machine.nics.back().name, "mlx5_9");
}

TEST(Snapshot, AComparisonNamesEachChange) {
  const std::string changed = replaced(replaced(version1(), "\"nvlink_lanes\": 4,", ""), "9000", "1500");
  EXPECT_THAT(differences(version1(), replaced(changed, "enx00aabbccddef", "eth0")),
              ElementsAre("GPU 0 to GPU 1: nvlink_lanes: 4 -> ", "interface enx00aabbccddef: listed: true -> false",
                          "interface fast0: mtu: 9000 -> 1500", "interface eth0: listed: false -> true"));
}

TEST(Replay, GivesTheLivePlanEvenWhenRedacted) {
  plan::PlanInputs cut = ring({0, 1, 2, 3}, 2, true);
  take_down(cut.host_infos[1], "next0");
  for (const plan::PlanInputs& cluster :
       {ring({0, 2, 1, 4, 3}, 2, true), ring({0, 1, 2}, 1, false), ring({0, 1}, 1, true), hosts(3), cut}) {
    const plan::Plan live = plan_of(cluster);
    for (const bool is_redacted : {false, true}) {
      const plan::Plan replayed =
          plan_of(*tool::plan_command::replay_inputs(saved(cluster, is_redacted), {}, std::nullopt));
      ASSERT_EQ(replayed.size(), live.size());
      EXPECT_EQ(replayed.inputs().host_infos[1].host, "h1");
      EXPECT_EQ(replayed.dead_links().size(), live.dead_links().size());
      for (int a = 0; a < live.size(); ++a) {
        for (int b = 0; b < a; ++b) {
          EXPECT_EQ(replayed.transport(a, b), live.transport(a, b));
          EXPECT_THAT(paths(replayed, a, b), testing::UnorderedElementsAreArray(paths(live, a, b)));
        }
      }
    }
  }
}

TEST(Replay, RefusesHostsThatCouldNotMeet) {
  plan::PlanInputs cluster = hosts(2);
  cluster.host_infos[1].machine.network.interfaces[0].addresses[0].ip = "10.50.0.1";
  EXPECT_THAT(tool::plan_command::replay_inputs(saved(cluster, false), {}, 1).status().message(),
              HasSubstr("h0 has no working interface"));
  const tool::plan_command::SavedHost pasted = {"paste", facts_in(sample("matrix/bridged.txt"))};
  EXPECT_THAT(tool::plan_command::replay_inputs({pasted}, {}, 1).status().message(),
              HasSubstr("paste has no network interfaces"));
}

}  // namespace
}  // namespace rw::test
