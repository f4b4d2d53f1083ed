// How the work grows with the input, in instructions that Valgrind counts.
#include <nlohmann/json.hpp>

#include "cli/program.hpp"
#include "support/sanitizers.hpp"

namespace rw {
namespace {

using Json = nlohmann::json;

struct Growth : ProgramTest {
  void SetUp() override {
    if (test::kSanitized) GTEST_SKIP() << "Valgrind cannot run a sanitizer";
    if (shell("command -v valgrind") != 0) GTEST_SKIP() << "it needs Valgrind";
  }

  double instructions(const std::string& arguments, const char* expected_text) {
    shell("valgrind --tool=cachegrind --cache-sim=no --cachegrind-out-file=counts rankwire " + arguments);
    EXPECT_THAT(output, testing::HasSubstr(expected_text));
    const std::string counts = directory.read("/counts");
    return std::stod(counts.substr(counts.rfind("summary:") + 8));
  }

  /// Compares two steps, which leaves out what every run costs. The second adds four times as much input.
  static void expect_linear(int unit, const auto& cost_of) {
    const double first = cost_of(unit);
    const double second = cost_of(2 * unit);
    EXPECT_LT((cost_of(6 * unit) - second) / (second - first), 4 * 1.2);
  }
};

TEST_F(Growth, OfABaseline) {
  expect_linear(1000, [&](int count) {
    Json report = Json::parse(R"({"schema": 1, "nodes": [{"host": "a", "ranks": [0]}]})");
    for (int i = 0; i < count; ++i) {
      report["results"].push_back(
          {{"test", "t"}, {"case", "c"}, {"ranks", {0}}, {"bytes", i}, {"busbw_gbs", 1}, {"wrong", 0}});
    }
    directory.write("/old.json", report.dump());
    return instructions("preflight --quick --baseline old.json --dump-path script/x", "cannot create the --dump-path");
  });
}

TEST_F(Growth, OfAListOfNodes) {
  expect_linear(500, [&](int count) {
    directory.write("/nodes", fmt::format("n[0001-{:04}].lab\n", count));
    return instructions(
        fmt::format("smoke aggregate --expected-nodelist-file nodes --wait-timeout-sec 0 --dump-path {}", count),
        "nodes passed");
  });
}

/// One rail is too slow to be used, and every tenth host has a port down.
TEST_F(Growth, OfAPlan) {
  expect_linear(150, [&](int count) {
    for (int host = 0; host < count; ++host) {
      Json facts = {{"format", "rankwire-snapshot"}, {"schema", 1}, {"host", fmt::format("n{}", host)}};
      for (int rail = 0; rail < 3; ++rail) {
        const std::string name = fmt::format("e{}", rail);
        const std::string ip = fmt::format("10.{}.{}.{}", rail, host / 200, host % 200 + 1);
        facts["interfaces"].push_back(
            {{"name", name}, {"state", "up"}, {"addresses", {{{"ip", ip}, {"prefix_length", 16}}}}});
        facts["rdma_ports"].push_back({{"device", "r" + name},
                                       {"port", 1},
                                       {"link_layer", "Ethernet"},
                                       {"interface", name},
                                       {"state", rail == 1 && host % 10 == 0 ? "DOWN" : "ACTIVE"},
                                       {"nominal_gbps", rail == 0 ? 10 : 400},
                                       {"gids", {{{"address", ip}, {"interface", name}}}}});
      }
      directory.write(fmt::format("/hosts/{:04}.json", host), facts.dump());
    }
    return instructions("plan hosts/*.json", "NCCL_IB_HCA");
  });
}

}  // namespace
}  // namespace rw
