#include <gmock/gmock.h>

#include "rankwire/preflight/perf/config.hpp"

namespace rw {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

struct Config : testing::Test {
  PreflightConfig resolved() const { return *resolve_preflight(flags); }
  std::string complaint() const { return resolve_preflight(flags).status().message(); }

  PreflightFlags flags;
};

TEST_F(Config, PerfFlagsOverrideInfoSelectorsWhichOverrideTheDefault) {
  EXPECT_EQ(resolved().sections.size(), 3);
  EXPECT_EQ(resolved().perf->tests.size(), 11);
  flags.gpu = true;
  EXPECT_THAT(resolved().sections, ElementsAre(Section::kGpu));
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
  EXPECT_THAT(intra_group_sizes(*resolved().perf, 6), ElementsAre(2, 6));
  flags.intra_group_sizes = "3";
  EXPECT_EQ(check_fits_node(*resolved().perf, 8, kUnlimited).message(),
            "--intra-group-sizes: [3] do not divide LOCAL_WORLD_SIZE=8");
  flags.tests = "gemm";
  EXPECT_TRUE(check_fits_node(*resolved().perf, 8, kUnlimited).ok());
}

TEST_F(Config, OnlyTheUsersSizesAreRefusedForLackOfMemory) {
  EXPECT_TRUE(check_fits_node(*resolved().perf, 2, 1 << 20).ok());
  flags.comm_sizes_mb = "1";
  EXPECT_THAT(check_fits_node(*resolved().perf, 2, 1 << 20).message(), HasSubstr("does not fit"));
}

TEST(Budget, HalvesASizeUntilItFits) {
  EXPECT_THAT(cap_sizes({64, 512, 1024}, 256), ElementsAre(64, 256));
  const Cost last = {64, 0.6, 0.1};
  EXPECT_EQ(fit_size(1024, last, 1, 5), 256);
  EXPECT_EQ(fit_size(1024, last, 3, 5), std::nullopt);
}

TEST(Budget, KeepsEnoughIterationsForAMedian) {
  EXPECT_EQ(fit_repeats({10, 50}, 1, 60), (Repeats{10, 50}));
  EXPECT_EQ(fit_repeats({10, 50}, 1, 30), (Repeats{5, 25}));
  EXPECT_EQ(fit_repeats({10, 50}, 1, -1), (Repeats{0, kMinIterations}));
}

TEST(BusBandwidth, FollowsNcclTests) {
  EXPECT_NEAR(bus_gbs(TimedCollective::kAllReduce, 8, 64 << 20, 500), 234.88, 0.01);
  EXPECT_NEAR(bus_gbs(TimedCollective::kAllToAll, 8, 64 << 20, 500), 117.44, 0.01);
  EXPECT_NEAR(bus_gbs(TimedCollective::kSendRecv, 2, 64 << 20, 2000), 33.55, 0.01);
}

}  // namespace
}  // namespace rw
