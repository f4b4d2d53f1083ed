#include <gmock/gmock.h>

#include "rankwire/preflight/perf/config.hpp"

namespace rw {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

struct Config : testing::Test {
  tool::preflight::perf::PreflightConfig resolved() const { return *tool::preflight::perf::resolve_preflight(flags); }
  std::string complaint() const { return tool::preflight::perf::resolve_preflight(flags).status().message(); }

  tool::preflight::perf::PreflightFlags flags;
};

TEST_F(Config, PerfFlagsOverrideInfoSelectorsWhichOverrideTheDefault) {
  EXPECT_EQ(resolved().sections.size(), 3);
  EXPECT_EQ(resolved().perf->tests.size(), 11);
  flags.gpu = true;
  EXPECT_THAT(resolved().sections, ElementsAre(tool::Section::kGpu));
  EXPECT_FALSE(resolved().perf);
  flags.quick = true;
  EXPECT_TRUE(resolved().sections.empty());
  EXPECT_EQ(resolved().perf->tests.size(), 3);
  EXPECT_THAT(resolved().warnings, ElementsAre(HasSubstr("info selectors --gpu were dropped")));
}

TEST_F(Config, InfoModeWarnsOnceOfPerfFlagsAndDoesNotValidateThem) {
  flags.host = flags.plot = true;
  flags.comm_sizes_mb = "0";
  EXPECT_THAT(resolved().warnings, ElementsAre(HasSubstr("--comm-sizes-mb,--plot have no effect")));
}

TEST_F(Config, NamesABadTokenOrSize) {
  flags.tests = "all,gem";
  EXPECT_THAT(complaint(), HasSubstr("unknown token 'gem'"));
  flags.tests = " GEMM ";
  flags.comm_sizes_mb = "8,0";
  EXPECT_EQ(complaint(), "--comm-sizes-mb: values must be positive (got 0)");
}

TEST_F(Config, GroupSizesMatterOnlyToIntraNodeTests) {
  EXPECT_THAT(tool::preflight::perf::intra_group_sizes(*resolved().perf, 6), ElementsAre(2, 6));
  flags.intra_group_sizes = "3";
  EXPECT_EQ(tool::preflight::perf::check_fits_node(*resolved().perf, 8, topology::system::kUnlimited).message(),
            "--intra-group-sizes: [3] do not divide LOCAL_WORLD_SIZE=8");
  flags.tests = "gemm";
  EXPECT_TRUE(tool::preflight::perf::check_fits_node(*resolved().perf, 8, topology::system::kUnlimited).ok());
}

TEST_F(Config, OnlyTheUsersSizesAreRefusedForLackOfMemory) {
  EXPECT_TRUE(tool::preflight::perf::check_fits_node(*resolved().perf, 2, 1 << 20).ok());
  flags.comm_sizes_mb = "1";
  EXPECT_THAT(tool::preflight::perf::check_fits_node(*resolved().perf, 2, 1 << 20).message(),
              HasSubstr("does not fit"));
}

TEST(Budget, HalvesASizeUntilItFits) {
  EXPECT_THAT(tool::measure::cap_sizes({64, 512, 1024}, 256), ElementsAre(64, 256));
  const tool::measure::Cost last = {64, 0.6, 0.1};
  EXPECT_EQ(tool::measure::fit_size(1024, last, 1, 5), 256);
  EXPECT_EQ(tool::measure::fit_size(1024, last, 3, 5), std::nullopt);
}

TEST(Budget, KeepsEnoughIterationsForAMedian) {
  EXPECT_EQ(tool::measure::fit_repeats({10, 50}, 1, 60), (tool::measure::Repeats{10, 50}));
  EXPECT_EQ(tool::measure::fit_repeats({10, 50}, 1, 30), (tool::measure::Repeats{5, 25}));
  EXPECT_EQ(tool::measure::fit_repeats({10, 50}, 1, -1), (tool::measure::Repeats{0, tool::measure::kMinIterations}));
}

TEST(BusBandwidth, FollowsNcclTests) {
  EXPECT_NEAR(tool::bus_gbs(tool::TimedCollective::kAllReduce, 8, 64 << 20, 500), 234.88, 0.01);
  EXPECT_NEAR(tool::bus_gbs(tool::TimedCollective::kAllToAll, 8, 64 << 20, 500), 117.44, 0.01);
  EXPECT_NEAR(tool::bus_gbs(tool::TimedCollective::kSendRecv, 2, 64 << 20, 2000), 33.55, 0.01);
}

}  // namespace
}  // namespace rw
