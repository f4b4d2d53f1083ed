#include <nlohmann/json.hpp>

#include "cli/program.hpp"

namespace rw {
namespace {

using Json = nlohmann::json;
using testing::HasSubstr;

struct Preflight : ProgramTest {
  /// `before` is a launcher or a fault.
  int preflight(const std::string& flags, const std::string& before = "") {
    return shell(before + " rankwire preflight --dump-path . --report-file-name r " + flags);
  }

  Json report() const { return Json::parse(directory.read("/r.json")); }

  void expect_failure(const std::string& code, const std::vector<int>& ranks) const {
    EXPECT_EQ(report()["status"].get<std::string>(), "FAIL");
    EXPECT_EQ(report()["findings"][0]["code"].get<std::string>(), code) << output;
    EXPECT_EQ(report()["findings"][0]["ranks"].get<std::vector<int>>(), ranks) << output;
  }
};

constexpr const char* kOneSmallTest = "--tests intra-allreduce --comm-sizes-mb 1 --ranks-per-node 3";

TEST_F(Preflight, QuickMeasuresAndSaysWhatItShrankAndSkipped) {
  ASSERT_EQ(preflight("--quick --host"), 0) << output;
  EXPECT_THAT(output, HasSubstr("[Rankwire:Preflight] intra-allreduce done in"));
  const std::string text = directory.read("/r_perf.md");
  EXPECT_THAT(text, testing::StartsWith("> Note: info selectors --host were dropped"));
  EXPECT_THAT(text, HasSubstr("sizes 64,1024 became"));
  EXPECT_THAT(text, HasSubstr("inter-allreduce skipped: it needs two hosts"));
  EXPECT_EQ(report()["links"][0]["transport"].get<std::string>(), "shm");
}

TEST_F(Preflight, ANodeStaysFailingUntilItPassesTheTestThatItFailed) {
  ASSERT_EQ(preflight(kOneSmallTest, "echo unfit >failing_nodes.txt; faulty corrupt 1"), 1) << output;
  const std::string failing = directory.read("/failing_nodes.txt");
  for (const char* other : {"preflight --host", "preflight --tests latency", "smoke --skip-dmesg --expected-gpus 0"}) {
    ASSERT_EQ(shell(fmt::format("CUDA_VISIBLE_DEVICES= rankwire {} --dump-path .", other)), 0) << output;
    EXPECT_THAT(output, testing::ContainsRegex("WARN: .* stays in failing_nodes.txt .*intra-allreduce"));
    EXPECT_EQ(directory.read("/failing_nodes.txt"), failing);
    EXPECT_EQ(directory.read("/passing_nodes.txt"), "");
  }
  ASSERT_EQ(preflight(kOneSmallTest), 0) << output;
  EXPECT_EQ(directory.read("/failing_nodes.txt"), "unfit\n");
  EXPECT_EQ("unfit\n" + directory.read("/passing_nodes.txt"), failing);
}

TEST_F(Preflight, ARunThatIsKilledPassesNoNode) {
  directory.write("/passing_nodes.txt", "old\n");
  shell(
      "RANK=0 WORLD_SIZE=2 LOCAL_WORLD_SIZE=2 RANKWIRE_JOB_ID=$PWD rankwire preflight --host --dump-path . &\n"
      "until [ -e failing_nodes.txt ]; do sleep 0.05; done; sleep 0.3; kill -KILL $!");
  EXPECT_EQ(directory.read("/passing_nodes.txt"), "");
}

TEST_F(Preflight, HonoursGivenSizesInEveryGroup) {
  ASSERT_EQ(preflight("--tests intra-alltoall --comm-sizes-mb 3", "rankwire run -n 4 --"), 0) << output;
  const Json results = report()["results"];
  ASSERT_EQ(results.size(), 3);  // Two groups of two, and one of four.
  for (const Json& result : results) {
    const double ranks = result["ranks"].size();
    EXPECT_EQ(result["bytes"].get<int>(), 3 << 20);
    EXPECT_NEAR(result["busbw_gbs"].get<double>(),
                (3 << 20) * (ranks - 1) / ranks / result["time_us"].get<double>() / 1e3, 1e-6);
  }
}

TEST_F(Preflight, InfoModeWritesOnlyTheChosenSections) {
  ASSERT_EQ(preflight("--check-network", "NCCL_DEBUG='<a>|b'"), 0) << output;
  EXPECT_THAT(directory.read("/r.md"), HasSubstr("&lt;a&gt;\\|b"));
  EXPECT_THAT(directory.read("/r.md"), testing::Not(HasSubstr("# Host Info")));
  EXPECT_TRUE(report()["results"].empty());
}

TEST_F(Preflight, WrongDataFailsEveryRank) {
  EXPECT_EQ(preflight(kOneSmallTest, "faulty corrupt 1 rankwire run -n 3 --"), 1);
  expect_failure("wrong-data", {1});
  EXPECT_THAT(output, testing::ContainsRegex("(exited with status 1.*){3}"));
}

TEST_F(Preflight, ASurvivorReportsTheDeathOfRankZero) {
  EXPECT_EQ(preflight(kOneSmallTest, "faulty kill 0"), 1);
  expect_failure("dead-rank", {0});
  ASSERT_EQ(preflight("--host"), 0) << output;
  EXPECT_EQ(directory.read("/passing_nodes.txt"), "");
}

TEST_F(Preflight, NamesAStoppedRank) {
  EXPECT_EQ(preflight(std::string(kOneSmallTest) + " --dist-timeout-sec 3", "faulty stop 2"), 1);
  expect_failure("stalled-rank", {2});
}

TEST_F(Preflight, NamesARankThatNeverArrives) {
  EXPECT_EQ(preflight("--quick --dist-timeout-sec 1", "rankwire run -n 1 -- env WORLD_SIZE=2 LOCAL_WORLD_SIZE=2"), 2);
  expect_failure("missing-rank", {1});
  EXPECT_THAT(directory.read("/r.md"), HasSubstr("# Distributed Init"));
}

TEST_F(Preflight, CtrlCKeepsTheResultsSoFar) {
  EXPECT_EQ(preflight("--tests intra-allreduce,gemm --quick", "faulty interrupt 1"), 1);
  expect_failure("interrupted", {});
  EXPECT_EQ(report()["results"][0]["test"].get<std::string>(), "gemm");
  EXPECT_EQ(directory.read("/passing_nodes.txt"), "");
}

TEST_F(Preflight, ARunThatIsKilledLeavesItsResultsAndNoVerdict) {
  preflight("--tests intra-allreduce,gemm --quick --ranks-per-node 2", "faulty kill all");
  expect_failure("unfinished", {});
  EXPECT_FALSE(report()["results"].empty());
}

TEST_F(Preflight, ASlowdownAgainstTheBaselineWarnsOrUnderStrictFails) {
  const std::string flags = "--tests intra-allreduce --comm-sizes-mb 1 --quick --disable-pdf ";
  ASSERT_EQ(preflight(flags + "&& mv r.json old.json"), 0) << output;
  EXPECT_EQ(preflight(flags + "--baseline old.json", "faulty slow 1"), 0) << output;
  EXPECT_THAT(output, testing::ContainsRegex("WARN: .* of the baseline's .*slow-node"));
  EXPECT_EQ(preflight(flags + "--baseline old.json --strict", "faulty slow 1"), 1);
  expect_failure("slow-node", {0, 1});
  EXPECT_NE(directory.read("/failing_nodes.txt"), "");
  EXPECT_EQ(preflight(flags + "--baseline old.json --comm-sizes-mb 2"), 0);
  EXPECT_THAT(output, HasSubstr("baseline-unused"));
  EXPECT_NE(directory.read("/failing_nodes.txt"), "") << "nothing was compared";
}

TEST_F(Preflight, ABaselineMayBeUtf16ButMayHoldNoInvalidByte) {
  using namespace std::string_literals;
  directory.write("/old.json", "\xFF\xFE{\0}\0"s);
  EXPECT_EQ(preflight("--quick --baseline old.json"), 2);
  EXPECT_THAT(output, HasSubstr("is not the JSON report of a preflight run"));
  directory.write("/old.json", "{\n\"caf\xE9\": 0}");
  EXPECT_EQ(preflight("--quick --baseline old.json"), 2);
  EXPECT_THAT(output, HasSubstr("--baseline 'old.json' is not valid UTF-8 on line 2"));
}

TEST_F(Preflight, ABadBaselineIsRefusedAndKept) {
  for (const auto& [contents, cause] : {std::pair{"# Nodes", "is not JSON"},
                                        {"[]", "is not the JSON report"},
                                        {R"({"schema": 2, "results": []})", "has schema 2"},
                                        {R"({"schema": 1, "nodes": [], "results": [{}]})", "'busbw_gbs' not found"},
                                        {R"({"schema": 1, "nodes": [], "results": []})", "holds no measured rate"}}) {
    directory.write("/old.json", contents);
    EXPECT_EQ(preflight("--quick --baseline old.json"), 2);
    EXPECT_THAT(output, HasSubstr(cause));
  }
  directory.write("/r.json", "{}");
  EXPECT_EQ(preflight("--quick --baseline r.json"), 2);
  EXPECT_THAT(output, HasSubstr("this run would replace"));
  EXPECT_EQ(directory.read("/r.json"), "{}");
}

TEST_F(Preflight, LatencyHasAMedianAndATail) {
  ASSERT_EQ(preflight("--tests latency --primus-compatible"), 0) << output;
  EXPECT_THAT(output, HasSubstr("[Primus:Preflight] latency done in"));
  const Json results = report()["results"];
  EXPECT_EQ(results.front()["bytes"].get<int>(), 8);
  EXPECT_EQ(results.back()["bytes"].get<int>(), 64 << 10);
  for (const Json& result : results) EXPECT_GE(result["p99_us"].get<double>(), result["time_us"].get<double>());
}

TEST_F(Preflight, ASelectionThatRunsNothingDoesNotPass) {
  EXPECT_EQ(preflight("--tests inter-p2p"), 2);
  expect_failure("nothing-ran", {});
}

}  // namespace
}  // namespace rw
