#include "rankwire/report/node_lists.hpp"

#include <gmock/gmock.h>

#include <thread>

#include "rankwire/model/host_names.hpp"
#include "rankwire/smoke/cluster_verdict.hpp"
#include "support/scratch_directory.hpp"
#include "util/text.hpp"

namespace rw {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

struct Lists : testing::Test {
  /// Gives the passing and the failing list, after a run that began when `lists` was made.
  std::string after(const tool::NodeMarks& marks, const tool::report::NodeLists& lists,
                    const std::string& run = random_name()) const {
    EXPECT_EQ(lists.update(marks, run).status().message(), "");
    return directory.read("/passing_nodes.txt") + "|" + directory.read("/failing_nodes.txt");
  }

  std::string after(const tool::NodeMarks& marks) const { return after(marks, begin_run()); }
  tool::report::NodeLists begin_run() const { return tool::report::NodeLists(directory.path()); }

  ScratchDirectory directory;
};

TEST_F(Lists, ANodeLeavesTheFailingListOnlyByPassingAllThatItFailed) {
  EXPECT_EQ(after({{{"a", {"x"}}}, {{"b", {"x", "y"}}}}), "a\n|b\n");
  EXPECT_EQ(after({{}, {{"b", {"z"}}}}), "|b\n");
  EXPECT_EQ(after({{{"b", {"x", "z"}}}, {}}), "|b\n");
  EXPECT_THAT(*begin_run().update({{{"b", {"y"}}}, {}}, "r"), ElementsAre(HasSubstr("what it failed (x, y)")));
  EXPECT_EQ(after({{{"b", {"x", "y"}}}, {}}), "b\n|");
}

TEST_F(Lists, APassDoesNotUndoAFailureThatCameAfterItsRunBegan) {
  after({{}, {{"a", {"x"}}}});
  const tool::report::NodeLists slow_run = begin_run();
  after({{}, {{"a", {"x"}}, {"b", {"x"}}}});
  EXPECT_EQ(after({{{"a", {"x"}}, {"b", {"x"}}, {"c", {"x"}}}, {}}, slow_run), "c\n|a\nb\n");
}

TEST_F(Lists, ARunCanTakeBackOnlyItsOwnBlame) {
  after({{}, {{"a", {"x"}}}});
  const tool::report::NodeLists run = begin_run();
  EXPECT_EQ(after({{}, {{"a", {"x"}}, {"b", {"x"}}}}, run, "one"), "|a\nb\n");
  EXPECT_EQ(after({{{"a", {}}, {"b", {}}}, {}}, run, "one"), "b\n|a\n");
}

TEST_F(Lists, RunsAtTheSameTimeLoseNoFailure) {
  constexpr int kRuns = 16;
  std::vector<std::jthread> runs;
  for (int run = 0; run < kRuns; ++run) {
    runs.emplace_back([&, run] {
      EXPECT_TRUE(begin_run().update({{}, {{std::to_string(run), {"x"}}}}, random_name()).ok());
    });
  }
  runs.clear();
  const std::string failing = directory.read("/failing_nodes.txt");
  EXPECT_EQ(split(failing, '\n').size(), kRuns);
}

TEST_F(Lists, PeopleMayEditTheFailingList) {
  after({{}, {{"a", {"x"}}}});
  directory.write("/failing_nodes.txt", "\uFEFFn[1-2] # drained\r\n");
  EXPECT_EQ(after({{{"a", {}}, {"n1", {"preflight"}}, {"n2", {tool::kSmokeSubject}}}, {}}), "a\nn2\n|n1\n");
}

TEST_F(Lists, NamesAreKeptWholeAndAShortOneFitsOneHost) {
  EXPECT_EQ(after({{{"g.east", {"x"}}}, {{"g.west", {"x"}}, {"h", {"x"}}}}), "g.east\n|g.west\nh\n");
  EXPECT_EQ(after({{{"g.east", {"x"}}, {"h.lab", {}}}, {}}), "g.east\n|g.west\nh\n");
  EXPECT_EQ(after({{{"h.lab", {"x"}}}, {{"g.north", {"x"}}}}), "h.lab\n|g.west\ng.north\n");
  EXPECT_EQ(after({{{"g", {"x"}}}, {}}), "|g.west\ng.north\n");
}

TEST_F(Lists, ANameWithShellSyntaxIsQuotedOnce) {
  EXPECT_EQ(after({{}, {{"a;$(b) #'c", {"x"}}}}), "|'a;$(b) #?c'\n");
  EXPECT_EQ(after({}), "|'a;$(b) #?c'\n");
  EXPECT_EQ(after({{{"a;$(b) #'c", {"x"}}}, {}}), "'a;$(b) #?c'\n|");
}

TEST_F(Lists, AfterAFailedWriteNoNodePasses) {
  after({{{"a", {}}}, {}});
  std::filesystem::remove(directory.path() + "/failing_nodes.txt");
  directory.link("/failing_nodes.txt", "absent/list");
  EXPECT_FALSE(begin_run().update({{{"b", {}}}, {{"a", {"x"}}}}, "r").ok());
  EXPECT_EQ(directory.read("/passing_nodes.txt"), "");
}

TEST_F(Lists, SmokeWithoutItsGpuTestsDoesNotUndoAFailedOne) {
  const auto smoke = [&](const char* gpu_status, tool::Outcome outcome) {
    tool::smoke::NodeResult node = {"a", "run", 0};
    node.gpus = {{0, gpu_status}};
    node.checks = {{"gpu-tests", tool::Section::kGpu, "a", outcome, ""}};
    if (outcome == tool::Outcome::kFailed) node.findings = {{"broken-gpu", tool::Level::kFail, {"a"}, "", ""}};
    return after(tool::smoke::mark_nodes(tool::smoke::judge_cluster({node}, {}, {})));
  };
  EXPECT_EQ(smoke("FAIL", tool::Outcome::kFailed), "|a\n");
  EXPECT_EQ(smoke("SKIP", tool::Outcome::kSkipped), "|a\n");
  EXPECT_EQ(smoke("SKIP", tool::Outcome::kWarned), "|a\n");
  EXPECT_EQ(smoke("PASS", tool::Outcome::kPassed), "a\n|");
}

TEST_F(Lists, SmokeOnOtherOrFewerGpusUndoesNoFailure) {
  const auto smoke = [&](const std::vector<int>& gpus, int expected, const std::string& failed = "") {
    tool::smoke::NodeResult node = {"a", "run", 0};
    for (const int gpu : gpus) node.gpus.push_back({gpu, "PASS"});
    node.expected_gpus = expected;
    for (const char* check : {"gpu-tests", "gpu-count"}) {
      node.checks.push_back(
          {check, tool::Section::kGpu, "a", check == failed ? tool::Outcome::kFailed : tool::Outcome::kPassed, ""});
    }
    if (!failed.empty()) node.findings = {{"fault", tool::Level::kFail, {"a"}, "", ""}};
    return after(tool::smoke::mark_nodes(tool::smoke::judge_cluster({node}, {}, {})));
  };
  EXPECT_EQ(smoke({2, 3}, 2, "gpu-tests"), "|a\n");
  EXPECT_EQ(smoke({0, 1}, 2), "|a\n");
  EXPECT_EQ(smoke({1, 2, 3}, 2), "a\n|");
  EXPECT_EQ(smoke({0, 1}, 3, "gpu-count"), "|a\n");
  EXPECT_EQ(smoke({0, 1}, 1), "|a\n");
  EXPECT_EQ(smoke({0, 1, 2}, 1), "a\n|");
}

TEST(SmokeMarks, AMissingToolIsToldByTheInventoryWhateverTheMessageSays) {
  tool::smoke::NodeResult node = {"a", "run", 0};
  node.findings = {tool::make_finding(tool::Code::kMissingTool, {"a"}, "the PATH lacks optional", "")};
  node.tools = {
      {"required", "", true}, {"optional", "", false}, {"found", "/bin/found", true}, {"unsaid"}, {"rocm-smi"}};
  EXPECT_THAT(tool::smoke::mark_nodes(tool::smoke::judge_cluster({node}, {}, {})).failing.at(0).subjects,
              ElementsAre(tool::kSmokeSubject, "with the tool required", "with the tool unsaid"));
}

TEST_F(Lists, AListReadsAlikeHoweverItWasSaved) {
  using namespace std::string_literals;
  for (const std::string& saved :
       {"a.x\nb\n"s, "\uFEFFa.x\r\n\r\nb # spare\r\na.x"s, "\xFF\xFE"s + "a\0.\0x\0\r\0\n\0b\0"s, "a.x\u00A0\rb\r"s}) {
    directory.write("/list", saved);
    const auto hosts = tool::report::read_host_list("list", directory.path() + "/list");
    ASSERT_EQ(hosts.status().message(), "");
    EXPECT_THAT(*hosts, ElementsAre("a.x", "b"));
  }
  for (const char* name : {"a;b", "$(id)", "`id`", "a b", "a*", "-rf", "../a", "a>b"}) {
    directory.write("/list", name);
    EXPECT_THAT(tool::report::read_host_list("list", directory.path() + "/list").status().message(),
                HasSubstr("is no host's name"));
  }
}

TEST_F(Lists, AListWithAnInvalidByteIsRefusedWithItsLine) {
  using namespace std::string_literals;
  for (const std::string& saved : {"a\nb\xA0\n"s, "a\nb # caf\xE9"s, "\xFF\xFE"s + "a\0\n\0b"s}) {
    directory.write("/list", saved);
    EXPECT_THAT(tool::report::read_host_list("list", directory.path() + "/list").status().message(),
                HasSubstr("on line 2; save it as UTF-8"));
  }
}

TEST(HostNames, AreRespelledOnlyWhereThereIsNoDoubt) {
  EXPECT_THAT(
      tool::respell({"a", "b.lab", "c", "d.east", "d.west", "e1"}, {"a.lab", "b", "c.east", "c.west", "d", "e10"}),
      ElementsAre("a.lab", "b", "c", "d.east", "d.west", "e1"));
  EXPECT_THAT(tool::respell({"a", "a.east", "b.east"}, {"a.east", "b.west"}), ElementsAre("a", "a.east", "b.east"));
}

}  // namespace
}  // namespace rw
