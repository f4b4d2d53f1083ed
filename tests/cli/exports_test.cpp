// What other programs read: --json, --prometheus, --junit, and the line of `smoke check`.
#include <fmt/format.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <pugixml.hpp>

#include "cli/program.hpp"

namespace rw {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

struct Exports : ProgramTest {
  static constexpr const char* kAll = " --json --prometheus new/m.prom --junit j.xml >out";
  static constexpr const char* kPreflight =
      "rankwire preflight --disable-pdf --tests intra-allreduce,latency --comm-sizes-mb 1";
  static constexpr const char* kOnCpus = " --skip-dmesg --expected-gpus 0";

  nlohmann::json printed() const { return nlohmann::json::parse(directory.read("/out")); }

  /// The names of the cases that failed. Also checks the totals.
  std::vector<std::string> junit_failures() const {
    pugi::xml_document document;
    EXPECT_TRUE(document.load_file((directory.path() + "/j.xml").c_str()));
    std::vector<std::string> names;
    for (const pugi::xpath_node& failed : document.select_nodes("//testcase[failure]"))
      names.emplace_back(failed.node().attribute("name").value());
    const pugi::xml_node suite = document.child("testsuites").child("testsuite");
    EXPECT_EQ(suite.attribute("failures").as_uint(), names.size());
    EXPECT_EQ(suite.attribute("tests").as_uint(), document.select_nodes("//testcase").size());
    return names;
  }
};

TEST_F(Exports, APreflightThatPassesSaysSoInEachForm) {
  ASSERT_EQ(shell(std::string(kPreflight) + kAll), 0) << output;
  EXPECT_NE(printed()["status"], "FAIL");
  EXPECT_EQ(printed()["passing_nodes"].size(), 1);
  EXPECT_THAT(output, HasSubstr("Verdict: "));
  EXPECT_THAT(junit_failures(), testing::IsEmpty());
  const std::string metrics = directory.read("/new/m.prom");
  EXPECT_THAT(metrics, HasSubstr("rankwire_run_passed{command=\"preflight\"} 1\n"));
  EXPECT_THAT(metrics, ContainsRegex("rankwire_bus_bandwidth_bytes_per_second[^\n]*intra-allreduce\"} [1-9]"));
}

TEST_F(Exports, AFailedPreflightSaysSoOnceInEachForm) {
  for (const char* fault : {"corrupt", "kill", "interrupt"}) {
    ASSERT_EQ(shell(fmt::format("faulty {} 1 {} --ranks-per-node 3{}", fault, kPreflight, kAll)), 1) << output;
    EXPECT_EQ(printed()["status"], "FAIL") << fault;
    EXPECT_TRUE(printed()["passing_nodes"].empty()) << fault;
    EXPECT_THAT(junit_failures(),
                testing::Contains(testing::StartsWith(printed()["findings"][0]["code"].get<std::string>())));
    EXPECT_THAT(directory.read("/new/m.prom"), ContainsRegex("rankwire_node_passed[^\n]*} 0\n"));
  }
}

TEST_F(Exports, SmokeGivesTheClustersVerdictOrItsOwn) {
  ASSERT_EQ(shell(fmt::format("rankwire smoke{} --expected-nodes 2 --wait-timeout-sec 0{}", kOnCpus, kAll)), 1)
      << output;
  EXPECT_EQ(printed()["status"], "FAIL");
  EXPECT_THAT(junit_failures(), testing::Contains(testing::StartsWith("silent-node")));
  EXPECT_THAT(directory.read("/new/m.prom"), HasSubstr("rankwire_run_passed{command=\"smoke\"} 0\n"));
  ASSERT_EQ(shell(fmt::format("rankwire smoke run{}{}", kOnCpus, kAll)), 0) << output;
  EXPECT_EQ(printed()["status"], "PASS");
  EXPECT_THAT(junit_failures(), testing::IsEmpty());
}

TEST_F(Exports, PromtoolAcceptsTheMetricsWhateverAHostIsCalled) {
  if (shell("command -v promtool") != 0) GTEST_SKIP() << "promtool is not installed";
  const std::string script = fmt::format(R"sh(set -e
    unshare -ru sh -c 'printf %s "$0" >/proc/sys/kernel/hostname && exec "$@"' "$(printf 'a"b\\c\377}}')" {} --prometheus p.prom
    rankwire smoke{} --require-tools absent --prometheus s.prom || true
    cat p.prom s.prom
    promtool check metrics <p.prom
    promtool check metrics <s.prom)sh",
                                         kPreflight, kOnCpus);
  ASSERT_EQ(shell(script), 0) << output;
  EXPECT_THAT(output, HasSubstr(R"(host="a\"b\\c\\xff}")"));
  EXPECT_THAT(output, ContainsRegex("rankwire_findings[^\n]*missing-tool"));
}

TEST_F(Exports, ABadPathIsRefusedBeforeAnythingRuns) {
  directory.write("/old.json", "kept");
  for (const char* flags :
       {"preflight --prometheus .", "preflight --junit old.json/j", "preflight --junit a --prometheus ./a",
        "preflight --baseline old.json --junit old.json", "preflight --junit -",
        "smoke --prometheus output/preflight/failing_nodes.txt", "smoke check --junit ''"}) {
    EXPECT_EQ(shell(fmt::format("rankwire {}", flags)), 2) << flags;
    EXPECT_THAT(output, testing::MatchesRegex("[^\n]*ERROR[^\n]*\n")) << flags;
  }
  EXPECT_EQ(directory.read("/old.json"), "kept");
}

TEST_F(Exports, AKilledRunLeavesNoEarlierPass) {
  directory.write("/m.prom", "old");
  directory.write("/j.xml", "old");
  EXPECT_EQ(shell("RANK=0 WORLD_SIZE=2 LOCAL_WORLD_SIZE=2 RANKWIRE_JOB_ID=$PWD rankwire preflight --host --dump-path . "
                  "--prometheus m.prom --junit j.xml &\n"
                  "until [ -e failing_nodes.txt ]; do sleep 0.05; done; kill -KILL $!; ! [ -e m.prom -o -e j.xml ]"),
            0);
}

TEST_F(Exports, BenchPrintsItsRowsAsJson) {
  ASSERT_EQ(shell("rankwire bench broadcast -b 8 -e 32 -f 2 --device cpu --json >out"), 0) << output;
  EXPECT_EQ(printed()["schema"], 1);
  EXPECT_EQ(printed()["status"], "OK");
  ASSERT_EQ(printed()["results"].size(), 3);
  EXPECT_EQ(printed()["results"][2]["bytes"], 32);
  EXPECT_GT(printed()["results"][2]["in_place"]["time_us"], 0);
  ASSERT_EQ(shell("faulty corrupt 1 rankwire bench -b 1K -e 1K --device cpu --json >out"), 1) << output;
  EXPECT_EQ(printed()["status"], "FAIL");
}

TEST_F(Exports, TheProblemDetectorsRuleGivesOneLineAndWritesNothing) {
  const auto rule =
      nlohmann::json::parse(std::ifstream(EXAMPLE_DIRECTORY "/cluster/node-problem-detector.json"))["rules"][0];
  std::string command = "mkdir -p here && cd here && NNODES=4 NODE_RANK=3 rankwire";
  for (const std::string word : rule["args"]) command += " " + word;
  EXPECT_EQ(shell(command + kOnCpus + " >../out && ls -A"), 0);
  EXPECT_EQ(output, "");
  EXPECT_THAT(directory.read("/out"), testing::MatchesRegex("passed[^\n]*\n"));
  EXPECT_EQ(shell(command + kOnCpus + " --require-tools absent"), 1);
  EXPECT_THAT(output, testing::MatchesRegex("missing-tool: [^\n]*absent[^\n]*\n"));
}

}  // namespace
}  // namespace rw
