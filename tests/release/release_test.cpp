// What users of the release b89b816 have must keep working: their programs, and the files that it wrote.
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "cli/program.hpp"
#include "rankwire/preflight/reports/files.hpp"
#include "rankwire/smoke/report.hpp"

namespace rw {
namespace {

using nlohmann::json;

std::string stored(const std::string& name) {
  std::ostringstream text;
  text << std::ifstream(RELEASE_DIRECTORY "/" + name).rdbuf();
  return text.str();
}

/// Keys may be added, and nothing else may change.
void expect_whole(const json& then, const json& now) {
  for (const json& change : json::diff(then, now)) EXPECT_EQ(change.at("op"), "add") << change;
}

struct Release : ProgramTest {
  void expect_lines(const char* example, int ranks, const char* pattern) {
    for (const char* headers : {"old", "new"}) {
      EXPECT_EQ(shell(fmt::format("rankwire run -n {} -- '{}/{}_{}' >printed; cat printed; "
                                  "test $(grep -c '{}' printed) = 3",
                                  ranks, EXAMPLE_DIRECTORY, headers, example, pattern)),
                0)
          << headers << " headers: " << output;
    }
  }

  /// Runs the program beside the stored files, and gives what it wrote to `file`.
  json written(const std::string& arguments, const std::string& file) {
    EXPECT_EQ(shell("cp '" RELEASE_DIRECTORY "'/*.json . && rankwire " + arguments), 0) << output;
    return json::parse(directory.read("/" + file));
  }
};

TEST_F(Release, ItsCExampleRuns) { expect_lines("all_reduce_c", 3, "sum 6$"); }
TEST_F(Release, ItsCppExampleRuns) { expect_lines("all_reduce_cpp", 3, "mean 1$"); }
TEST_F(Release, ItsExampleOfShrinkingRuns) { expect_lines("shrink_cpp", 4, "step 5: 3 ranks"); }

TEST_F(Release, ItsSnapshotOpensWhole) {
  expect_whole(json::parse(stored("snapshot.json")), written("topo snapshot.json --save again", "again"));
  expect_whole(json::parse(stored("topo.json")), written("topo snapshot.json --json >shown", "shown"));
}

TEST_F(Release, ItsSmokeResultOpensWhole) {
  const auto node = tool::smoke::parse_node_json(stored("smoke.json"));
  ASSERT_TRUE(node.ok()) << node.status().message();
  expect_whole(json::parse(stored("smoke.json")), json::parse(tool::smoke::node_json_report(*node)));
}

TEST_F(Release, ItsBaselineOpensWhole) {
  const auto rates = tool::preflight::reports::read_baseline(RELEASE_DIRECTORY "/baseline.json");
  ASSERT_TRUE(rates.ok()) << rates.status().message();
  const json results = json::parse(stored("baseline.json")).at("results");
  ASSERT_EQ(rates->size(), results.size());
  for (std::size_t i = 0; i < results.size(); ++i) EXPECT_EQ(results[i].at("busbw_gbs"), (*rates)[i].rate);
}

/// A script that reads the old report must find its keys in a new one. The lists that depend on the machine may be
/// empty here, and a value may be unknown.
void expect_keys(const json& then, const json& now, const std::string& path) {
  if (then.is_null() || now.is_null()) return;
  ASSERT_STREQ(then.type_name(), now.type_name()) << path;
  if (then.is_array() && !then.empty() && !now.empty()) expect_keys(then[0], now[0], path + "/0");
  if (!then.is_object() || path.ends_with("/environment")) return;
  for (const auto& [key, value] : then.items()) {
    ASSERT_TRUE(now.contains(key)) << path << '/' << key;
    expect_keys(value, now[key], fmt::format("{}/{}", path, key));
  }
}

TEST_F(Release, ItsReportsKeysAreStillWritten) {
  const std::string preflight = "preflight --device cpu --ranks-per-node 2 --disable-pdf --dump-path . ";
  expect_keys(json::parse(stored("report.json")),
              written(preflight + "--host --gpu --network --report-file-name info", "info.json"), "");
  const json rates = written(
      preflight + "--tests intra-allreduce --comm-sizes-mb 1,2 --baseline baseline.json --report-file-name rates",
      "rates.json");
  const json baseline = json::parse(stored("baseline.json"));
  expect_keys(baseline, rates, "");
  EXPECT_EQ(rates.at("results").at(0).at("baseline"), baseline.at("results").at(0).at("busbw_gbs"));
}

}  // namespace
}  // namespace rw
