// Who is measured with whom, and how rates become findings, on made-up clusters.
#include <fmt/ranges.h>

#include <random>

#include "plan/clusters.hpp"
#include "rankwire/checks/cable_review.hpp"
#include "rankwire/model/node_marks.hpp"
#include "rankwire/preflight/analysis/groups.hpp"
#include "rankwire/preflight/analysis/retest.hpp"
#include "rankwire/preflight/analysis/verdict.hpp"
#include "support/scratch_directory.hpp"

namespace rw::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

std::vector<tool::Node> nodes(int count, int ranks_each = 1) {
  std::vector<tool::Node> all(count);
  for (int rank = 0; rank < count * ranks_each; ++rank) all[rank / ranks_each].ranks.push_back(rank);
  return all;
}

plan::PlanInputs on_switches(int count, int rails = 1, int ranks_each = 1, std::uint64_t gbps = 0) {
  plan::PlanInputs inputs = hosts(count, ranks_each);
  for (int host = 0; host < count; ++host) {
    for (int rail = 0; rail < rails; ++rail) {
      add_port(inputs.host_infos[host], fmt::format("eth{}", rail), fmt::format("10.{}.0.{}/16", rail + 1, host + 1),
               fmt::format("mlx{}", rail), gbps);
    }
  }
  return inputs;
}

const tool::PerfTest& test_named(std::string_view token) {
  return *std::ranges::find(tool::kPerfTests, token, &tool::PerfTest::token);
}

TEST(Groups, NoLeftoverNodeGoesUntested) {
  EXPECT_EQ(fmt::format("{}", tool::preflight::analysis::inter_groups(nodes(7), 2)),
            "[[[0, 1], [2, 3], [4, 5]], [[5, 6]]]");
  EXPECT_EQ(fmt::format("{}", tool::preflight::analysis::inter_groups(nodes(7), 4)), "[[[0, 1, 2, 3], [4, 5, 6]]]");
  EXPECT_EQ(fmt::format("{}", tool::preflight::analysis::inter_groups(nodes(2, 2), 2)), "[[[0, 1, 2, 3]]]");
  EXPECT_EQ(fmt::format("{}", tool::preflight::analysis::p2p_pairs(nodes(3, 2))),
            "[[[0, 2], [1, 3]], [[2, 0], [3, 1]], [[2, 4], [3, 5]], [[4, 2], [5, 3]]]");
  EXPECT_EQ(fmt::format("{}", tool::preflight::analysis::rings(nodes(3, 2))), "[[0, 2, 4], [1, 3, 5]]");
}

/// How often each rail is timed in each direction. Also checks that a round's pairs are disjoint.
std::map<std::string, int> coverage(const plan::Plan& plan) {
  std::map<std::string, int> times;
  for (const tool::preflight::analysis::Round& round : tool::preflight::analysis::plan_scan(plan).rounds) {
    std::set<int> ranks;
    std::map<int, int> partner;
    for (const plan::Hop& hop : round) {
      const int from = plan.host_of(hop.from);
      const int to = plan.host_of(hop.to);
      EXPECT_TRUE(ranks.insert(hop.from).second && ranks.insert(hop.to).second);
      EXPECT_EQ(partner.try_emplace(from, to).first->second, to);
      EXPECT_EQ(partner.try_emplace(to, from).first->second, from);
      ++times[fmt::format("{} {} {}", from, hop.near.name(), to)];
    }
  }
  return times;
}

TEST(ScanRounds, CoverEachPairRailAndDirectionOnce) {
  for (const auto& [count, rails, ranks] : {std::tuple(2, 1, 1), {3, 2, 1}, {5, 3, 2}, {8, 2, 4}, {64, 1, 1}}) {
    const auto times = coverage(plan_of(on_switches(count, rails, ranks)));
    EXPECT_EQ(times.size(), count * (count - 1) * rails);
    EXPECT_THAT(times, testing::Each(testing::Pair(testing::_, 1)));
  }
  EXPECT_EQ(tool::preflight::analysis::plan_scan(plan_of(on_switches(8, 4, 4))).rounds.size(),
            14);  // A node's ranks take its rails at once.
  EXPECT_EQ(coverage(plan_of(ring({0, 2, 4, 1, 3}, 2, true))).size(), 5 * 2 * 2);
}

TEST(ScanRounds, SampleALargeClusterAndSaySo) {
  const plan::Plan plan = plan_of(on_switches(128));
  EXPECT_EQ(coverage(plan).size(), 128 * tool::preflight::analysis::kSampledPartners);
  EXPECT_THAT(tool::preflight::analysis::plan_scan(plan).coverage,
              AllOf(HasSubstr("1024 of 8128 pairs"), HasSubstr("a sample")));
}

TEST(ScanRounds, IncludeAPortThatJobsAvoidForItsLowSpeed) {
  plan::PlanInputs inputs = on_switches(3, 2, 1, 400);
  inputs.host_infos[1].machine.network.rdma_ports[1].rate_gbps = 100;
  EXPECT_EQ(coverage(plan_of(inputs)).size(), 12);
}

TEST(RateLimit, IsNominalOrElseMeasured) {
  const plan::Plan plan = plan_of(on_switches(4, 2, 4, 200));
  EXPECT_EQ(tool::preflight::analysis::rate_limit(plan, test_named("inter-allreduce"), {})->gbs, 50);
  EXPECT_EQ(tool::preflight::analysis::rate_limit(plan, test_named("inter-p2p"), {})->gbs, 12.5);
  const plan::Plan unrated = plan_of(on_switches(4));
  EXPECT_FALSE(tool::preflight::analysis::rate_limit(unrated, test_named("inter-p2p"), {}));
  const auto measured = tool::preflight::analysis::rate_limit(
      unrated, test_named("inter-p2p"), {{.from = "h0", .to = "h1", .from_port = "mlx0", .gbs = 3}});
  EXPECT_EQ(measured->gbs, 3);
  EXPECT_THAT(measured->source, HasSubstr("measured"));
}

std::vector<std::string> names_in(const std::vector<tool::NodeMark>& marks) {
  std::vector<std::string> names(marks.size());
  std::ranges::transform(marks, names.begin(), &tool::NodeMark::host);
  return names;
}

TEST(RateLimit, IsThatOfASoundHost) {
  plan::PlanInputs inputs = on_switches(4, 1, 1, 200);
  inputs.host_infos[0].machine.network.rdma_ports[0].rate_gbps = 100;
  EXPECT_EQ(tool::preflight::analysis::rate_limit(plan_of(inputs), test_named("inter-allreduce"), {})->gbs, 25);
}

struct Verdicts : testing::Test {
  using Speed = std::function<double(const tool::RailRate&)>;

  double min_share() const { return tool::preflight::analysis::Baseline(earlier).min_share(); }
  tool::preflight::analysis::EarlierRun earlier;
  double gain_alone = 1;

  /// Scans a cluster whose rails have these speeds. Under load a figure is up to `noise` too low, and alone half that.
  void scan(const plan::PlanInputs& inputs, const Speed& speed, double noise = 0.1,
            std::optional<double> baseline = {}) {
    diagnosis = {};
    diagnosis.plan = std::make_shared<plan::Plan>(plan_of(inputs));
    tool::TestRun& run = diagnosis.tests.emplace_back(tool::TestRun{&test_named("link-scan")});
    const auto figure = [&](const tool::RailRate& rail, double most) {
      return speed(rail) * (1 - std::uniform_real_distribution(0.0, most)(lots));
    };
    for (const tool::preflight::analysis::Round& round : tool::preflight::analysis::plan_scan(*diagnosis.plan).rounds) {
      for (const plan::Hop& hop : round) {
        tool::RailRate& rail = run.rails.emplace_back(tool::preflight::analysis::describe_rail(*diagnosis.plan, hop));
        rail.gbs = figure(rail, noise);
        rail.baseline = baseline;
      }
    }
    trials = 0;
    const auto again = [&](std::size_t i, bool is_alone) -> Result<double> {
      ++trials;
      return is_alone ? gain_alone * figure(run.rails[i], noise / 2) : figure(run.rails[i], noise);
    };
    ASSERT_TRUE(tool::preflight::analysis::retest_rails(run.rails, min_share(), again).ok());
  }

  void add_slow(const char* token, const char* label, const std::vector<std::string>& hosts, bool by_baseline = false) {
    tool::Measurement measurement = {label};
    measurement.hosts = hosts;
    measurement.samples = {{}};
    measurement.retest = {1, 2, by_baseline, 7, true};
    if (diagnosis.tests.empty() || diagnosis.tests.back().test->token != token)
      diagnosis.tests.push_back({&test_named(token)});
    diagnosis.tests.back().measurements.push_back(measurement);
  }

  std::vector<std::string> findings() {
    tool::preflight::analysis::judge(diagnosis);
    std::vector<std::string> lines;
    for (const tool::Finding& finding : diagnosis.findings) {
      const std::string hosts = fmt::format("{}", fmt::join(finding.hosts, ","));
      lines.push_back(finding.code + " " +
                      (finding.direction.find("->") != std::string::npos ? finding.direction : hosts));
    }
    return lines;
  }

  static Speed halved_if(const std::function<bool(const tool::RailRate&)>& is_slow) {
    return [=](const tool::RailRate& rail) { return is_slow(rail) ? 5.0 : 10.0; };
  }
  static bool joins(const tool::RailRate& rail, const char* from, const char* to) {
    return rail.from == from && rail.to == to;
  }

  tool::Diagnosis diagnosis;
  std::mt19937 lots{1};
  int trials = 0;
};

TEST_F(Verdicts, NoiseAloneIsNoFinding) {
  for (int run = 0; run < 200; ++run) {
    scan(
        on_switches(4 + run % 5), [](const tool::RailRate&) { return 10; }, 0.8);
    ASSERT_THAT(findings(), IsEmpty());
  }
}

TEST_F(Verdicts, ASlowLinkIsNamedWithItsDirection) {
  for (const int count : {2, 3, 4, 8, 64}) {
    scan(on_switches(count, 2), halved_if([](auto& rail) { return joins(rail, "h1", "h0"); }));
    EXPECT_THAT(findings(), ElementsAre("slow-link h1->h0")) << count;
  }
  diagnosis.strict = true;
  findings();
  EXPECT_EQ(diagnosis.findings.front().level, tool::Level::kFail);
}

TEST_F(Verdicts, ASlowNodeIsOneFindingAndCostsFewTrials) {
  for (const int count : {3, 4, 8, 64, 128}) {
    scan(on_switches(count), halved_if([](auto& rail) { return rail.from == "h2" || rail.to == "h2"; }));
    EXPECT_THAT(findings(), ElementsAre("slow-node h2")) << count;
    EXPECT_LT(trials, 80);
  }
  scan(on_switches(5, 4, 4), halved_if([](auto& rail) { return rail.from == "h4" && rail.from_port == "mlx3"; }));
  EXPECT_THAT(findings(), ElementsAre("slow-node h4"));
  EXPECT_THAT(diagnosis.findings.front().message, HasSubstr("h4 sends slowly on mlx3, with 4 partners"));
}

TEST_F(Verdicts, SeveralCausesAreToldApart) {
  scan(on_switches(4), halved_if([](auto& rail) { return joins(rail, "h0", "h1") || joins(rail, "h0", "h2"); }));
  EXPECT_THAT(findings(), UnorderedElementsAre("slow-link h0->h1", "slow-link h0->h2"));
  scan(on_switches(8),
       halved_if([](auto& rail) { return rail.to == "h2" || rail.to == "h3" || joins(rail, "h5", "h6"); }));
  EXPECT_THAT(findings(), UnorderedElementsAre("slow-node h2", "slow-node h3", "slow-link h5->h6"));
}

TEST_F(Verdicts, HalfOfTheNodesMayBeSlow) {
  scan(on_switches(4), halved_if([](auto& rail) { return rail.from > "h1" || rail.to > "h1"; }));
  EXPECT_THAT(findings(), UnorderedElementsAre("slow-node h2", "slow-node h3"));
  scan(on_switches(8), halved_if([](auto& rail) { return rail.from > "h3" || rail.to > "h3"; }));
  EXPECT_THAT(findings(), UnorderedElementsAre("slow-node h4", "slow-node h5", "slow-node h6", "slow-node h7"));
}

TEST_F(Verdicts, ACulpritStandsOutOfAClusterThatIsBelowItsBaseline) {
  scan(on_switches(4), halved_if([](auto& rail) { return rail.from == "h3" || rail.to == "h3"; }), 0.1, 20);
  EXPECT_THAT(findings(), UnorderedElementsAre("slow-cluster ", "slow-node h3"));
  scan(on_switches(6), halved_if([](auto& rail) { return joins(rail, "h0", "h1") || joins(rail, "h0", "h2"); }), 0.1,
       20);
  EXPECT_THAT(findings(), UnorderedElementsAre("slow-cluster ", "slow-link h0->h1", "slow-link h0->h2"));
}

TEST_F(Verdicts, AWholeRailThatIsSlowerThanItsTwinIsOneFinding) {
  scan(on_switches(3, 2), [](auto& rail) { return rail.from_port == "mlx1" ? 1 : 10; });
  EXPECT_THAT(findings(), ElementsAre("slow-rail "));
  EXPECT_THAT(diagnosis.findings.front().message, HasSubstr("no link of 10.2.0.0/16"));
}

TEST_F(Verdicts, ATestThatTheBaselineLacksIsNamed) {
  scan(
      on_switches(3), [](auto&) { return 10; }, 0.1, 10);
  diagnosis.baseline_path = "old.json";
  diagnosis.tests.emplace_back(tool::TestRun{&test_named("allgather")}).measurements = {{}};
  EXPECT_THAT(findings(), ElementsAre("baseline-unused "));
  EXPECT_EQ(diagnosis.findings.front().message, "no rate of allgather has its like in old.json");
}

tool::Diagnosis three_hosts() {
  tool::Diagnosis diagnosis;
  diagnosis.nodes = nodes(3);
  for (tool::Node& node : diagnosis.nodes) node.host.name = fmt::format("h{}", node.ranks.front());
  return diagnosis;
}

TEST(Incidents, ItTakesTwoHostsToBlameAThirdForACut) {
  const Error cut = {RW_ERROR_LINK, "", {0, 1}};
  EXPECT_THAT(tool::preflight::analysis::describe_failure(three_hosts(), cut, {1}, {0}).hosts, ElementsAre("h0", "h1"));
  EXPECT_THAT(tool::preflight::analysis::describe_failure(three_hosts(), cut, {1}, {0, 2}).hosts, ElementsAre("h1"));
}

TEST(NodeLists, UseTheLaunchersNames) {
  tool::Diagnosis diagnosis = three_hosts();
  diagnosis.expected_hosts = {"node1", "node2", "node3", "node4"};
  diagnosis.findings = {{"dead-rank", tool::Level::kFail, {"h1", "node4"}, "", ""}};
  diagnosis.is_finished = true;
  EXPECT_THAT(names_in(tool::mark_nodes(diagnosis).passing), ElementsAre("node1", "node3"));
  EXPECT_THAT(names_in(tool::mark_nodes(diagnosis).failing), ElementsAre("node2", "node4"));
}

TEST_F(Verdicts, OnARingOneCableIsALinkAndBothAreANode) {
  const plan::PlanInputs four = ring({0, 1, 2, 3}, 2, true);
  scan(four, halved_if([](auto& rail) { return joins(rail, "h1", "h2") || joins(rail, "h2", "h1"); }));
  EXPECT_THAT(findings(), ElementsAre("slow-link h1,h2"));
  EXPECT_EQ(diagnosis.findings.front().direction, "both");
  scan(four, halved_if([](auto& rail) { return rail.from == "h1"; }));
  EXPECT_THAT(findings(), ElementsAre("slow-node h1"));
}

TEST_F(Verdicts, OnlyABaselineShowsThatAllAreSlow) {
  scan(on_switches(6), halved_if([](auto&) { return true; }));
  EXPECT_THAT(findings(), IsEmpty());
  scan(on_switches(6), halved_if([](auto&) { return true; }), 0.1, 10);
  EXPECT_THAT(findings(), ElementsAre("slow-cluster "));
  EXPECT_LE(trials, tool::preflight::analysis::kMaxTrials);
  scan(on_switches(2), halved_if([](auto&) { return true; }), 0.1, 10);
  EXPECT_THAT(findings(), ElementsAre("slow-link h0,h1"));
}

TEST_F(Verdicts, TheToleranceSaysHowFarBelowItsBaselineAClusterMayFall) {
  for (const plan::PlanInputs& cluster : {on_switches(6, 2), ring({0, 1, 2, 3}, 2, true)}) {
    const auto findings_at = [&](double gbs, double tolerance) {
      earlier.tolerance_percent = tolerance;
      scan(
          cluster, [=](auto&) { return gbs; }, 0.1, 10);
      return findings();
    };
    const double usual = tool::preflight::analysis::EarlierRun().tolerance_percent;
    EXPECT_THAT(findings_at(10, usual), IsEmpty());
    EXPECT_THAT(findings_at(9.5, usual), IsEmpty());
    EXPECT_THAT(findings_at(8.5, usual), ElementsAre("slow-cluster "));
    EXPECT_THAT(findings_at(8, usual), ElementsAre("slow-cluster "));
    EXPECT_THAT(findings_at(8, 30), IsEmpty());
  }
}

TEST_F(Verdicts, ALossThatShowsOnlyUnderLoadCountsIfMostRailsHaveIt) {
  gain_alone = 2;
  scan(
      on_switches(6), [](auto&) { return 8; }, 0.02, 10);
  EXPECT_THAT(findings(), ElementsAre("slow-cluster "));
  scan(
      on_switches(6), [](auto& rail) { return rail.from == "h1" ? 8.5 : 10; }, 0.02, 10);
  EXPECT_THAT(findings(), IsEmpty());
}

TEST_F(Verdicts, AShortfallThatAllLinksShareIsOneWarning) {
  scan(on_switches(4, 2, 1, 200), [](auto&) { return 13.0 / 8; });
  EXPECT_THAT(findings(), ElementsAre("below-nominal "));
  EXPECT_EQ(diagnosis.findings.front().level, tool::Level::kWarn);
  EXPECT_THAT(diagnosis.findings.front().message, HasSubstr("6% of a nominal 25.0 GB/s"));
  scan(on_switches(4, 2, 1, 200), [](auto&) { return 23; });
  EXPECT_THAT(findings(), IsEmpty());
  plan::PlanInputs emulated = on_switches(2);
  for (plan::HostInfo& host_info : emulated.host_infos) host_info.machine.network.rdma_ports[0].rate_gbps = 2.5;
  scan(emulated, [](auto&) { return 0.03; });
  EXPECT_THAT(findings(), IsEmpty());
}

TEST_F(Verdicts, WrongBytesAndDeadRailsFailOncePerPair) {
  scan(on_switches(3), [](auto&) { return 10; });
  for (tool::RailRate& rail : diagnosis.tests.front().rails) {
    if (rail.from != "h2" && rail.to != "h2") rail.fault = "nothing arrived";
    if (joins(rail, "h2", "h1")) rail.wrong = 1;
  }
  diagnosis.incidents = {{"dead-link", tool::Level::kFail, {"h1", "h0"}, "", ""}};
  EXPECT_THAT(findings(), UnorderedElementsAre("dead-link h0,h1", "wrong-data h2,h1"));
  EXPECT_THAT(names_in(tool::mark_nodes(diagnosis).failing), ElementsAre("h0", "h1", "h2"));
}

TEST_F(Verdicts, OneBadPortDoesNotFailItsPartners) {
  scan(on_switches(5), [](auto&) { return 10; });
  for (tool::RailRate& rail : diagnosis.tests.front().rails) {
    rail.wrong = rail.from == "h3" ? 1 : 0;
    if (rail.to == "h0") rail.fault = "nothing arrived";
  }
  diagnosis.tests.emplace_back(tool::TestRun{&test_named("inter-allreduce")}).measurements = {
      {.label = "", .samples = {{}}, .wrong = 9, .hosts = {"h3", "h4"}}};
  EXPECT_THAT(findings(), UnorderedElementsAre("dead-link h0", "wrong-data h3"));
}

TEST_F(Verdicts, SlowGroupsAreSymptomsWhereACauseIsKnown) {
  scan(on_switches(6), halved_if([](auto& rail) { return joins(rail, "h1", "h0"); }));
  add_slow("gemm", "gemm", {"h5"});
  add_slow("intra-allreduce", "allreduce-2ranks", {"h5"});
  add_slow("inter-allreduce", "allreduce-2nodes", {"h0", "h1"});
  add_slow("inter-allreduce", "allreduce-2nodes", {"h4", "h5"});
  add_slow("inter-allreduce", "allreduce-4nodes", {"h0", "h1", "h2", "h3"});
  EXPECT_THAT(findings(), ElementsAre("slow-link h1->h0", "slow-node h5"));
  add_slow("inter-alltoall", "alltoall-3nodes", {"h2", "h3", "h4"});
  EXPECT_THAT(findings(), ElementsAre("slow-link h1->h0", "slow-node h5", "slow-group h2,h3,h4"));
}

TEST_F(Verdicts, GroupsThatAllFallShortOfTheBaselineAreOneFinding) {
  add_slow("inter-allreduce", "allreduce-2nodes", {"h0", "h1"}, true);
  add_slow("inter-allreduce", "allreduce-2nodes", {"h2", "h3"}, true);
  add_slow("inter-allreduce", "allreduce-4nodes", {"h0", "h1", "h2", "h3"}, true);
  EXPECT_THAT(findings(), ElementsAre("slow-cluster "));
}

TEST(Suspects, AreLowAtTheLargestSizeOrAtMost) {
  const auto suspects = [](const std::vector<double>& rates, std::optional<double> baseline = {}) {
    std::vector<tool::Measurement> measurements;
    for (const double rate : rates) {
      measurements.push_back({.label = "", .size = measurements.size() / 2, .busbw_gbs = rate, .baseline = baseline});
    }
    std::vector<std::string> found;
    for (const tool::preflight::analysis::GroupSuspect& suspect :
         tool::preflight::analysis::find_suspects(measurements, std::vector<std::string>(2, "alike"), 0.9))
      found.push_back(fmt::format("{} against {}", suspect.index, suspect.reference ? int(*suspect.reference) : -1));
    return found;
  };
  EXPECT_THAT(suspects({9, 4, 9, 9, 9, 9}), IsEmpty());
  EXPECT_THAT(suspects({9, 9, 9, 9, 9, 4}), ElementsAre("5 against 4"));
  EXPECT_THAT(suspects({4, 9, 4, 9, 9, 9}), ElementsAre("2 against 3"));
  EXPECT_THAT(suspects({9, 8}, 20), ElementsAre("1 against -1", "0 against -1"));
  EXPECT_THAT(suspects({9.1, 8.5}, 10), ElementsAre("1 against -1"));
}

TEST(Baseline, PrefersTheSamePlaceAndFallsBackOnItsLike) {
  const tool::preflight::analysis::Baseline baseline({.rates = {{"x", "a", 1}, {"x", "b", 5}, {"x", "c", 6}}});
  EXPECT_EQ(baseline.expect({"x", "a"}), 1);
  EXPECT_EQ(baseline.expect({"x", "new"}), 5);
  EXPECT_EQ(baseline.expect({"y", "a"}), std::nullopt);
}

TEST(Mtu, TheOddPortOfASwitchOrBothEndsOfACableAreNamed) {
  const auto mismatches = [](plan::PlanInputs inputs, const char* odd_port) {
    for (plan::HostInfo& host_info : inputs.host_infos) {
      for (topology::net::NetworkInterface& interface : host_info.machine.network.interfaces)
        interface.mtu = host_info.host == "h1" && interface.name.starts_with(odd_port) ? 1500 : 9000;
    }
    return tool::preflight::analysis::find_mtu_mismatches(plan_of(inputs));
  };
  const std::vector<tool::Finding> on_switch = mismatches(on_switches(4, 2), "eth");
  ASSERT_EQ(on_switch.size(), 1);
  EXPECT_THAT(on_switch[0].hosts, ElementsAre("h1"));
  EXPECT_THAT(on_switch[0].message, HasSubstr("1500 on h1 (eth0), and 9000 on the other 3 ports"));
  EXPECT_THAT(mismatches(ring({0, 1, 2}, 1, false), "next").at(0).hosts, ElementsAre("h1", "h2"));
  EXPECT_THAT(mismatches(ring({0, 1, 2}, 1, false), "mgmt"), IsEmpty());
}

TEST(PortErrors, OnlyARiseDuringTheTestsCounts) {
  const ScratchDirectory tree;
  const topology::net::NetworkFacts network = {{{"eth0"}}, {{"mlx5_0", 1}}};
  tree.write("/sys/class/net/eth0/statistics/rx_crc_errors", "70\n");
  tree.write("/sys/class/infiniband/mlx5_0/ports/1/counters/symbol_error", "5\n");
  const auto read = [&] {
    return tool::checks::read_port_counters(topology::system::SystemRoot(tree.path()), network);
  };
  const tool::checks::PortCounters before = read();
  EXPECT_FALSE(tool::checks::find_port_errors("a", before, read()));
  tree.write("/sys/class/infiniband/mlx5_0/ports/1/counters/symbol_error", "17\n");
  tree.write("/sys/class/net/eth0/statistics/rx_errors", "3\n");  // It was unknown before.
  EXPECT_THAT(tool::checks::find_port_errors("a", before, read())->message,
              testing::EndsWith(": symbol_error of mlx5_0:1 by 12"));
}

}  // namespace
}  // namespace rw::test
