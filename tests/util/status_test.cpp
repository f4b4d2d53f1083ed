#include "util/status.hpp"

#include <gmock/gmock.h>

#include <numeric>

namespace rw {
namespace {

TEST(Status, NamesEachRankInFull) {
  EXPECT_EQ(name_ranks({2}), "rank 2");
  EXPECT_EQ(name_ranks({1, 3, 4}), "rank 1, rank 3 and rank 4");
}

TEST(Status, ShortensAVeryLongListOfRanks) {
  std::vector<int> ranks(100);
  std::iota(ranks.begin(), ranks.end(), 0);
  EXPECT_THAT(name_ranks(ranks), testing::EndsWith("rank 31 and 68 more"));
}

TEST(Status, SaysHowToRaiseTheDescriptorLimit) {
  EXPECT_THAT(system_error("open a socket", EMFILE).message, testing::HasSubstr("ulimit -n"));
}

}  // namespace
}  // namespace rw
