// Each command line of Primus's preflight guide, and what it means on the guide's cluster of 8 GPUs a node.
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include "rankwire/cli/commands.hpp"
#include "rankwire/preflight/rank.hpp"
#include "util/text.hpp"

namespace rw {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

tool::preflight::PreflightCommand parse(std::string_view line) {
  std::vector<std::string> words = {"preflight"};
  for (const std::string_view word : split(line, ' ')) words.emplace_back(word);
  return std::get<tool::preflight::PreflightCommand>(tool::cli::parse_arguments(words));
}

/// The info sections, then each test with its sizes and groups, then the warnings; or else the error.
std::string meaning(std::string_view line, std::size_t nodes = 8) {
  const Result<tool::preflight::perf::PreflightConfig> config =
      tool::preflight::perf::resolve_preflight(parse(line).flags);
  if (!config.ok()) return config.status().message();
  std::vector<std::string> parts;
  for (const tool::Section section : config->sections) parts.emplace_back(tool::name_of(section));
  if (const std::optional<tool::preflight::perf::PerfConfig>& perf = config->perf) {
    if (const Status fits = tool::preflight::perf::check_fits_node(*perf, 8, topology::system::kUnlimited, nodes);
        !fits.ok())
      return fits.message();
    for (const tool::PerfTest* test : perf->tests) {
      std::string& part = parts.emplace_back(test->token);
      if (!test->collective || test->token == "latency") continue;
      part += fmt::format(" {}", fmt::join(perf->sizes_for(*test, nodes).mb, ","));
      if (test->scope == tool::Scope::kIntraNode)
        part += fmt::format(" in {}", fmt::join(tool::preflight::perf::intra_group_sizes(*perf, 8), ","));
      if (test->scope == tool::Scope::kInterNode && test->collective != tool::TimedCollective::kSendRecv)
        part += fmt::format(" in {}", fmt::join(tool::preflight::perf::inter_group_sizes(*perf, *test, nodes), ","));
    }
    if (const auto warning = tool::preflight::perf::alltoall_cap_warning(*perf, nodes)) parts.push_back(*warning);
  }
  parts.insert(parts.end(), config->warnings.begin(), config->warnings.end());
  std::string text = fmt::format("{}", fmt::join(parts, "; "));
  constexpr std::string_view kUsual = "2,4,8,16,32,64,128,256,512,1024";
  for (std::size_t at = 0; (at = text.find(kUsual)) != std::string::npos;) text.replace(at, kUsual.size(), "usual");
  return text;
}

constexpr const char* kEveryTest =
    "gemm; intra-allreduce usual in 2,4,8; intra-alltoall usual in 2,4,8; inter-allreduce usual in 2,4,8; "
    "inter-alltoall usual in 2,4,8; inter-p2p usual; inter-ring-p2p 10,20,40,80,160; latency; allgather usual; "
    "reduce-scatter usual; link-scan";

TEST(Guide, QuickStart) {
  EXPECT_EQ(meaning("--host --gpu --network"), "host; gpu; network");
  EXPECT_EQ(meaning(""), std::string("host; gpu; network; ") + kEveryTest);
  EXPECT_EQ(meaning("--perf-test"), kEveryTest);
  EXPECT_EQ(meaning("--quick", 4), "gemm; intra-allreduce 64,1024 in 8; inter-allreduce 64,1024 in 4");
  EXPECT_EQ(tool::preflight::perf::resolve_preflight(parse("--quick").flags)->perf->repeats,
            (tool::measure::Repeats{5, 20}));
  EXPECT_EQ(tool::preflight::perf::resolve_preflight(parse("").flags)->perf->repeats, (tool::measure::Repeats{10, 50}));
}

TEST(Guide, TestSelection) {
  EXPECT_EQ(meaning("--tests gemm"), "gemm");
  EXPECT_EQ(meaning("--tests inter-allreduce,inter-alltoall"),
            "inter-allreduce usual in 2,4,8; inter-alltoall usual in 2,4,8");
  EXPECT_EQ(meaning("--tests gemm,inter-allreduce --comm-sizes-mb 64,1024 --inter-group-sizes all"),
            "gemm; inter-allreduce 64,1024 in 8");
  EXPECT_EQ(meaning("--quick --comm-sizes-mb 32,256"),
            "gemm; intra-allreduce 32,256 in 8; inter-allreduce 32,256 in 8");
}

TEST(Guide, SizesAndGroups) {
  EXPECT_THAT(meaning("--comm-sizes-mb 8,128"),
              AllOf(Not(HasSubstr("usual")), HasSubstr("inter-p2p 8,128; inter-ring-p2p 10,20,40,80,160")));
  EXPECT_EQ(meaning("--tests intra-allreduce,inter-allreduce --comm-sizes-mb 8,128 --intra-comm-sizes-mb 4,32"),
            "intra-allreduce 4,32 in 2,4,8; inter-allreduce 8,128 in 2,4,8");
  EXPECT_EQ(meaning("--tests inter-p2p --comm-sizes-mb 8 --inter-comm-sizes-mb 3"), "inter-p2p 3");
  EXPECT_EQ(meaning("--tests intra-allreduce,inter-allreduce --intra-group-sizes 8 --inter-group-sizes all"),
            "intra-allreduce usual in 8; inter-allreduce usual in 8");
  EXPECT_EQ(meaning("--tests gemm --intra-group-sizes 3"), "gemm");
  EXPECT_EQ(meaning("--tests inter-ring-p2p --ring-p2p-sizes-mb 5,20,80"), "inter-ring-p2p 5,20,80");
  EXPECT_EQ(meaning("--tests inter-allreduce", 3), "inter-allreduce usual in 2,3");
}

TEST(Guide, AllToAllIsCappedWithOneWarning) {
  const auto groups = [](const char* sizes, std::size_t nodes) {
    const std::string text = meaning(std::string("--tests inter-alltoall --inter-group-sizes ") + sizes, nodes);
    return text.substr(text.find(" in ") + 4);
  };
  const std::string capped = "; inter-alltoall is capped at 16 nodes a group: ";
  EXPECT_EQ(groups("all", 8), "8");
  EXPECT_EQ(groups("2,4,all", 64), "2,4,16" + capped + "[2, 4, 64] became [2, 4, 16]");
  EXPECT_EQ(groups("2,4,16,32,all", 128), "2,4,16" + capped + "[2, 4, 16, 32, 128] became [2, 4, 16]");
  EXPECT_EQ(groups("64", 128), "16" + capped + "[64] became [16]");
}

TEST(Guide, ReliabilityAndReporting) {
  const auto delay = [](const char* line) {
    return tool::preflight::perf::resolve_preflight(parse(line).flags)->perf->cleanup_delay_seconds;
  };
  EXPECT_EQ(delay("--quick"), 2);
  EXPECT_EQ(delay("--quick --comm-cleanup-delay-sec 5"), 5);
  EXPECT_EQ(delay("--quick --comm-cleanup-delay-sec 0"), 0);
  EXPECT_EQ(parse("--perf-test --dist-timeout-sec 30").dist_timeout_sec, 30);
  EXPECT_EQ(parse("").dump_path, "output/preflight");
  EXPECT_TRUE(parse("--disable-pdf").disable_pdf);
}

TEST(Guide, LargeClusters) {
  EXPECT_EQ(meaning("--tests gemm,intra-allreduce,intra-alltoall", 128),
            "gemm; intra-allreduce usual in 2,4,8; intra-alltoall usual in 2,4,8");
  EXPECT_EQ(meaning("--tests inter-allreduce --inter-group-sizes all", 128), "inter-allreduce usual in 128");
  EXPECT_THAT(meaning("--tests inter-alltoall --inter-group-sizes all", 128), HasSubstr("usual in 16; "));
  EXPECT_EQ(meaning("--tests inter-ring-p2p", 128), "inter-ring-p2p 10,20,40,80,160");
  EXPECT_EQ(meaning("--tests inter-p2p", 128), "inter-p2p usual");
}

TEST(Guide, Aliases) {
  EXPECT_EQ(meaning("--check-host --check-gpu --check-network"), "host; gpu; network");
  EXPECT_THAT(meaning("--no-split-nodes-subgroup --inter-group-sizes 2"),
              HasSubstr("inter-allreduce usual in 8; inter-alltoall usual in 8; inter-ring-p2p"));
}

TEST(Guide, Validation) {
  EXPECT_THAT(meaning("--tests gem"), testing::StartsWith("--tests: unknown token 'gem'. Valid tokens: gemm, "));
  EXPECT_EQ(meaning("--intra-group-sizes 3"), "--intra-group-sizes: [3] do not divide LOCAL_WORLD_SIZE=8");
  EXPECT_EQ(meaning("--comm-sizes-mb 0"), "--comm-sizes-mb: values must be positive (got 0)");
  EXPECT_EQ(meaning("--host --comm-sizes-mb 8 --intra-group-sizes 2"),
            "host; --comm-sizes-mb,--intra-group-sizes have no effect in info-only mode (no "
            "--perf-test/--tests/--quick).");
  EXPECT_THAT(meaning("--tests gemm --host"), testing::StartsWith("gemm; info selectors --host were dropped"));
}

TEST(Roster, NamesEachRanksHostOnlyWhereSlurmLeavesNoDoubt) {
  std::map<std::string, std::string> variables = {{"SLURM_STEP_NODELIST", "n[08-10]"},
                                                  {"SLURM_NODEID", "1"},
                                                  {"SLURM_STEP_NUM_TASKS", "4"},
                                                  {"SLURM_STEP_TASKS_PER_NODE", "2,1(x2)"}};
  const auto hosts = [&](int rank, int size, int local_size) {
    bootstrap::Launch launch;
    launch.rank = rank;
    launch.size = size;
    launch.local_size = local_size;
    const auto read = [&](const char* name) {
      return variables.contains(name) ? std::optional(variables[name]) : std::nullopt;
    };
    return tool::preflight::expected_hosts(read, launch);
  };
  EXPECT_THAT(hosts(2, 4, 1), ElementsAre("n08", "n08", "n09", "n10"));
  EXPECT_THAT(hosts(1, 4, 1), IsEmpty());
  variables["SLURM_DISTRIBUTION"] = "cyclic";
  EXPECT_THAT(hosts(2, 4, 1), IsEmpty());
  variables["SLURM_STEP_NUM_TASKS"] = "3";
  EXPECT_THAT(hosts(3, 6, 2), ElementsAre("n08", "n08", "n09", "n09", "n10", "n10"));
}

}  // namespace
}  // namespace rw
