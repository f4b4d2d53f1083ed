// Which nodes a run leaves out, and that no table says otherwise.
#include "rankwire/model/node_choice.hpp"

#include <bit>

#include "rankwire/checks/cable_review.hpp"
#include "rankwire/model/node_marks.hpp"
#include "rankwire/preflight/analysis/verdict.hpp"
#include "rankwire/preflight/reports/reports.hpp"
#include "report/made_up.hpp"

namespace rw::test {
namespace {

using tool::Code;

struct NodeChoice : testing::Test {
  void start(const plan::PlanInputs& inputs) {
    diagnosis = MadeUpRun(inputs).take();
    diagnosis.is_finished = true;
  }

  void add(Code code, const std::vector<int>& hosts, tool::Level level = tool::Level::kFail) {
    diagnosis.findings.push_back(tool::make_finding(
        code, level, tool::mapped(hosts, [](int host) { return fmt::format("h{}", host); }), "", ""));
  }

  /// The passing list, and then the failing one.
  std::string lists() const {
    const tool::NodeMarks marks = tool::mark_nodes(diagnosis);
    return tool::listed(tool::mapped(marks.passing, &tool::NodeMark::host), ",") + "|" +
           tool::listed(tool::mapped(marks.failing, &tool::NodeMark::host), ",");
  }

  tool::Diagnosis diagnosis;
};

TEST_F(NodeChoice, OneEndOfADeadLinkIsEnoughAndItIsTheWorse) {
  start(switched(4, 1, 1));
  add(Code::kDeadLink, {1, 2});
  EXPECT_EQ(lists(), "h0,h1,h3|h2");
  add(Code::kSlowLink, {0, 1}, tool::Level::kWarn);
  EXPECT_EQ(lists(), "h0,h2,h3|h1");
  add(Code::kLostGpu, {2});
  EXPECT_EQ(lists(), "h0,h1,h3|h2");
}

TEST_F(NodeChoice, StrictAvoidsTheSlowOnesToo) {
  start(switched(4, 1, 1));
  add(Code::kDeadLink, {0, 1});
  add(Code::kSlowLink, {1, 2});
  EXPECT_EQ(lists(), "h0,h2,h3|h1");
  add(Code::kSlowCluster, {});
  EXPECT_EQ(lists(), "|h0,h1,h2,h3");
}

TEST_F(NodeChoice, BothEndsGoWhereEitherMayBeAtFault) {
  start(switched(3, 1, 1));
  add(Code::kWrongData, {0, 1});
  EXPECT_EQ(lists(), "h2|h0,h1");
  diagnosis.findings.clear();
  add(Code::kDeadLink, {0, 1});
  diagnosis.lost_hosts = {"h0"};
  EXPECT_EQ(lists(), "h1,h2|h0");
  diagnosis.is_finished = false;
  EXPECT_EQ(lists(), "|h0,h1");
}

TEST_F(NodeChoice, WhatIsLeftOfARingStaysJoined) {
  start(ring({0, 1, 2, 3}, 2, true));
  add(Code::kDeadLink, {0, 1});
  add(Code::kDeadLink, {2, 3});
  EXPECT_EQ(lists(), "h0,h3|h1,h2");
}

TEST_F(NodeChoice, NoSmallerSetAvoidsEveryLink) {
  constexpr int kHosts = 10;
  start(switched(kHosts, 1, 1));
  std::minstd_rand random;
  for (int trial = 0; trial < 200; ++trial) {
    diagnosis.findings.clear();
    std::vector<unsigned> links;
    for (int link = 0; link <= trial % 25; ++link) {
      const int a = static_cast<int>(random() % kHosts);
      const int b = static_cast<int>((a + 1 + random() % (kHosts - 1)) % kHosts);
      add(Code::kDeadLink, {a, b});
      links.push_back(1U << a | 1U << b);
    }
    const auto avoids_all = [&](unsigned out) {
      return std::ranges::all_of(links, [&](unsigned link) { return (link & out) != 0; });
    };
    int fewest = kHosts;
    for (unsigned out = 0; out < 1U << kHosts; ++out)
      fewest = avoids_all(out) ? std::min(fewest, std::popcount(out)) : fewest;
    unsigned chosen = 0;
    for (const std::string& host : tool::hosts_to_leave_out(diagnosis)) chosen |= 1U << std::stoi(host.substr(1));
    ASSERT_TRUE(avoids_all(chosen)) << trial;
    ASSERT_EQ(std::popcount(chosen), fewest) << trial;
  }
}

TEST_F(NodeChoice, ATangleOfLinksStillGetsAnAnswer) {
  diagnosis.is_finished = true;
  for (int host = 0; host < 300; ++host) {
    for (const int step : {1, 7, 31}) add(Code::kSlowLink, {host, (host + step * (host % 3 + 1)) % 300});
  }
  const std::set<std::string> out = tool::hosts_to_leave_out(diagnosis);
  EXPECT_LT(out.size(), 220);
  for (const tool::Finding& link : diagnosis.findings)
    ASSERT_TRUE(out.contains(link.hosts[0]) || out.contains(link.hosts[1]));
}

TEST_F(NodeChoice, NoTableCallsTheEndsOfADeadRailSound) {
  plan::PlanInputs inputs = ring({0, 1, 2, 3}, 2, true);
  inputs.failed_links.push_back({0, 1, Transport::kVerbs, "it lost its probe", "rnext0", "rprev0"});
  start(inputs);
  diagnosis.dead_links = tool::checks::find_dead_links(*diagnosis.plan, tool::Level::kFail);
  diagnosis.tests = {diagnosis.tests.back()};
  tool::TestRun& scan = diagnosis.tests.back();
  tool::append(scan.rails, tool::preflight::analysis::excluded_rails(*diagnosis.plan));
  tool::preflight::analysis::judge_run(scan, false);
  tool::preflight::analysis::judge(diagnosis);
  EXPECT_EQ(scan.outcome, tool::Outcome::kFailed);
  EXPECT_EQ(std::ranges::count(diagnosis.findings, "dead-link", &tool::Finding::code), 1);
  EXPECT_THAT(tool::report::render_terminal(tool::preflight::reports::verdict_report(diagnosis)),
              testing::ContainsRegex("network +failed"));
  const std::string info = tool::report::render_terminal(tool::preflight::reports::info_report(diagnosis));
  EXPECT_THAT(info, testing::ContainsRegex("h0 +0 +FAIL +yes[^\n]*\n +h1 +1 +FAIL +yes"));
  EXPECT_THAT(tool::report::render_terminal(tool::preflight::reports::perf_report(diagnosis)),
              testing::ContainsRegex("h1 +1 [0-9. ]+ 0 +2\n"));
}

TEST_F(NodeChoice, TheRemedyForASlowLinkFitsTheCabling) {
  const auto remedy = [&](const plan::PlanInputs& inputs, const char* network) {
    start(inputs);
    for (tool::RailRate& rail : diagnosis.tests.back().rails) rail.network = network;
    slow_down(diagnosis, [](const tool::RailRate& rail) { return rail.from == "h0" && rail.to == "h1"; });
    tool::preflight::analysis::judge(diagnosis);
    return std::ranges::find(diagnosis.findings, "slow-link", &tool::Finding::code)->remedy;
  };
  EXPECT_THAT(remedy(ring({0, 1, 2, 3}, 1, true), "cables"), testing::Not(testing::HasSubstr("switch")));
  EXPECT_THAT(remedy(ring({0, 1, 2, 3}, 1, true), "cables at 100 Gb/s"), testing::Not(testing::HasSubstr("switch")));
  EXPECT_THAT(remedy(switched(4, 1, 1), "10.1.0.0/24"), testing::HasSubstr("switch ports"));
}

}  // namespace
}  // namespace rw::test
