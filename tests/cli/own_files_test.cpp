// What the commands must not lose: inputs, other runs' reports, permissions, links and output.
#include "cli/program.hpp"

namespace rw {
namespace {

using testing::HasSubstr;

struct OwnFiles : ProgramTest {
  void SetUp() override { ASSERT_EQ(shell("rankwire topo --save host.json && cp host.json copy"), 0) << output; }

  static constexpr const char* kSmoke =
      "SLURMD_NODENAME=n0 CUDA_VISIBLE_DEVICES= rankwire smoke --skip-dmesg --expected-gpus 0 --dump-path out ";
  static constexpr const char* kPreflight = "rankwire preflight --host --disable-pdf --dump-path out ";
};

TEST_F(OwnFiles, TopoRefusesToWriteOverItsInputUnderAnyName) {
  ASSERT_EQ(shell("ln host.json hard.svg && ln -s host.json soft.svg && ln -s . here"), 0);
  for (const char* arguments :
       {"host.json --redact --save host.json", "host.json --save here/host.json", "host.json --svg hard.svg",
        "host.json --svg soft.svg", "copy soft.svg --save host.json", "- --save host.json <host.json"}) {
    EXPECT_EQ(shell(std::string("rankwire topo ") + arguments), 2) << arguments;
    EXPECT_THAT(output, HasSubstr("which this run would replace"));
    EXPECT_EQ(directory.read("/host.json"), directory.read("/copy"));
  }
  EXPECT_EQ(shell("rankwire topo --save new.svg --svg here/new.svg"), 2);
  EXPECT_THAT(output, HasSubstr("are one file"));
}

TEST_F(OwnFiles, PreflightRefusesToWriteOverItsBaselineInAnyMode) {
  for (const std::string file : {"r.json", "r.html", "r_perf.md", "passing_nodes.txt"}) {
    EXPECT_EQ(shell(fmt::format(
                  "rm -rf out; mkdir out; ln -s ../host.json out/{}\n{} --report-file-name r --baseline host.json",
                  file, kPreflight)),
              2)
        << file;
    EXPECT_THAT(output, HasSubstr("which this run would replace"));
    EXPECT_EQ(directory.read("/host.json"), directory.read("/copy"));
  }
}

TEST_F(OwnFiles, SmokeKeepsTheListThatItWasGiven) {
  const std::string list = "# ours\nn[0-0]\n";
  for (const auto& [file, status] :
       {std::pair{"expected_nodes.txt", 0}, {"passing_nodes.txt", 2}, {"failing_nodes.txt", 2}, {"smoke/n7.json", 2}}) {
    directory.write(fmt::format("/out/{}", file), list);
    EXPECT_EQ(shell(fmt::format("{} --expected-nodelist-file out/{}", kSmoke, file)), status) << output;
    EXPECT_EQ(directory.read(fmt::format("/out/{}", file)), list);
  }
}

TEST_F(OwnFiles, EveryRewrittenFileKeepsItsModeAndEveryLinkStays) {
  const std::string write_all =
      fmt::format("umask 022; rankwire topo --save out/t.json --svg out/t.svg && {} && {} --report-file-name r\n",
                  kSmoke, kPreflight);
  ASSERT_EQ(shell("mkdir out real; " + write_all), 0) << output;
  ASSERT_EQ(shell("find out -type f ! -name '.*' >files; chmod 640 $(cat files)\n" + write_all), 0) << output;
  shell("stat -c %a $(cat files) | uniq -c; find out -name '*.mode'");
  EXPECT_EQ(output, "     11 640\n");

  ASSERT_EQ(shell("for f in $(cat files); do echo old >real/${f##*/}; ln -sf $PWD/real/${f##*/} $f; done\n"
                  ": >real/failing_nodes.txt\n" +
                  write_all),
            0)
      << output;
  shell("for f in $(cat files); do [ -L $f -a -f $f ] || echo lost $f; done; grep -lx old real/*");
  EXPECT_EQ(output, "");
}

TEST_F(OwnFiles, APreflightLeavesTheDefaultNamesOfOtherRunsAlone) {
  ASSERT_EQ(
      shell(fmt::format(
          "mkdir out; now=$(date +%s)\n"
          "for s in $(seq 0 120); do echo theirs >out/preflight-1N-$(date -d @$((now + s)) +%Y%m%d-%H%M%S).json; done\n"
          "{0} && {0}",
          kPreflight)),
      0)
      << output;
  shell("grep -lx theirs out/*.json | wc -l; grep -l schema out/*.json | wc -l; find out -name '*.claim'");
  EXPECT_EQ(output, "121\n2\n");
}

TEST_F(OwnFiles, OutputThatCannotBeWrittenIsAnError) {
  for (const std::string command :
       {"rankwire --help", "rankwire --version", "rankwire topo --svg", "rankwire topo --diff copy copy",
        "rankwire plan copy", "rankwire bench -e 8", kSmoke, kPreflight}) {
    EXPECT_EQ(shell(command + " >/dev/full"), 2) << command;
    EXPECT_THAT(output, HasSubstr("cannot write standard output: No space left on device"));
  }
  EXPECT_EQ(shell("rankwire plan >&-"), 2);
  EXPECT_THAT(output, HasSubstr("cannot write standard output"));
}

TEST_F(OwnFiles, TheFileThatOutputGoesToIsNotReplaced) {
  EXPECT_EQ(shell("echo keep >kept; rankwire topo --save /dev/stdout >>kept"), 2) << output;
  EXPECT_THAT(directory.read("/kept"), testing::StartsWith("keep\n"));
  EXPECT_EQ(shell("rankwire topo --save kept 2>>kept"), 2);
  EXPECT_THAT(directory.read("/kept"), testing::MatchesRegex("keep\n.*standard output or error goes to.*"));
}

TEST_F(OwnFiles, ANodeWithdrawsOldPassesThoughRankZeroNeverStarts) {
  if (shell("unshare --map-root-user --net ip link set lo up") != 0) GTEST_SKIP() << "namespaces cannot be made";
  directory.write("/job", fmt::format(R"sh(ip link set lo up; mkdir out; echo n1 >out/passing_nodes.txt
    RANK=1 WORLD_SIZE=2 LOCAL_RANK=0 LOCAL_WORLD_SIZE=1 MASTER_ADDR=127.0.0.1 MASTER_PORT=29500 {} &
    for try in $(seq 200); do ls out | grep -qv passing && break; sleep 0.05; done; kill -KILL $!; wait)sh",
                                      kPreflight));
  shell("unshare --map-root-user --net sh job");
  EXPECT_EQ(directory.read("/out/passing_nodes.txt"), "") << output;
}

}  // namespace
}  // namespace rw
