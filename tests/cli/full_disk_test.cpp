#include "cli/program.hpp"

namespace rw {
namespace {

using testing::HasSubstr;

struct FullDisk : ProgramTest {
  void SetUp() override {
    if (shell("unshare --map-root-user --mount true") != 0) GTEST_SKIP() << "mount namespaces cannot be made";
  }

  /// `disk` and /dev/shm have no free block. The output ends with the exit status and the files on `disk` that hold
  /// anything.
  void run_without_space(const std::string& command) {
    directory.write("/inside",
                    "mkdir disk && mount -t tmpfs -o size=4k none disk && echo >disk/filler\n"
                    "mount --bind disk /dev/shm && export TMPDIR=$PWD/disk\n" +
                        command + "\necho exit $?, files: $(find disk -type f ! -empty)\n");
    ASSERT_EQ(shell("unshare --map-root-user --mount sh inside"), 0) << output;
  }
};

TEST_F(FullDisk, AJobNeedsNoSpace) {
  run_without_space("rankwire bench -b 1M -e 1M -n 2");
  EXPECT_THAT(output, HasSubstr("exit 0, files: disk/filler\n"));
}

TEST_F(FullDisk, PreflightShowsItsResultsAndLeavesNoPartOfAFile) {
  run_without_space("rankwire preflight --tests intra-allreduce --comm-sizes-mb 1 --dump-path disk");
  EXPECT_THAT(output, testing::ContainsRegex("intra-allreduce +passed"));
  EXPECT_THAT(output, testing::ContainsRegex("ERROR: cannot write [^\n]*/disk/[^\n]*: No space left on device"));
  EXPECT_THAT(output, HasSubstr("exit 1, files: disk/filler\n"));
}

TEST_F(FullDisk, SmokeDoesNotPassANodeThatItCannotRecord) {
  run_without_space("rankwire smoke --dump-path disk");
  EXPECT_THAT(output, HasSubstr("No space left on device"));
  EXPECT_THAT(output, testing::ContainsRegex("exit [12], files: disk/filler\n"));
}

TEST_F(FullDisk, NoCommandLeavesAnEarlierRunsPasses) {
  for (const std::string command :
       {"preflight --host", "smoke", "smoke --no-clean-dump-path", "smoke aggregate --wait-timeout-sec 0"}) {
    run_without_space(
        "mount -o remount,size=12k disk; echo good >disk/passing_nodes.txt; echo bad >disk/failing_nodes.txt\n"
        "ln disk/passing_nodes.txt disk/kept; rankwire " +
        command + " --dump-path disk");
    EXPECT_THAT(output, testing::ContainsRegex("exit [12], files: .*failing_nodes")) << command;
    EXPECT_THAT(output, testing::Not(testing::ContainsRegex("files: .*passing_nodes"))) << command;
    std::filesystem::remove(directory.path() + "/disk");
  }
}

}  // namespace
}  // namespace rw
