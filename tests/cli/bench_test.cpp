#include "cli/program.hpp"
#include "rankwire/model/perf_tests.hpp"

namespace rw {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using Bench = ProgramTest;

TEST_F(Bench, PrintsTheColumnsOfNcclTests) {
  ASSERT_EQ(shell("rankwire bench -b 8 -e 1K -f 2 -n 2 -g 1 -d bf16 --rw-alloc"), 0) << output;
  EXPECT_THAT(output, ContainsRegex("\n +1024 +512 +bfloat16 +sum +-1(( +[0-9.]+){3} +0){2}\n"
                                    "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : [0-9]"));
}

TEST_F(Bench, ChecksEveryCollectiveTypeOperationAndRoot) {
  for (const tool::TimedTraits& collective : tool::kTimedCollectives) {
    EXPECT_EQ(shell("rankwire bench --ranks-per-node 3 -b 0 -e 20001 -i 20001 -n 1 -w 0 -d all -o all -r all " +
                    std::string(collective.name)),
              0)
        << output;
  }
}

TEST_F(Bench, CountsWrongData) {
  EXPECT_EQ(shell("faulty corrupt 1 rankwire bench -b 1K -e 1K -c 3"), 1);
  EXPECT_THAT(output, HasSubstr("# Out of bounds values : 6 FAILED"));
}

TEST_F(Bench, RefusesBadValuesBeforeStartingRanks) {
  for (const std::string arguments : {"-b 8X", "-b 2K -e 1K", "-d fp8", "-o xor", "-r 2", "-i 0", "-e 4096G", "scan"}) {
    EXPECT_EQ(shell("rankwire bench --ranks-per-node 2 " + arguments), 2) << arguments;
    EXPECT_EQ(std::count(output.begin(), output.end(), '\n'), 1) << output;
  }
}

}  // namespace
}  // namespace rw
