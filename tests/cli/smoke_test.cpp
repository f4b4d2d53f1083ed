#include "cli/program.hpp"

namespace rw {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

struct Smoke : ProgramTest {
  /// `node R OF ARGUMENTS...` is node R, named nR, of a job that is started as Primus's is. The host's own GPUs, ports
  /// and log are kept out of the verdict.
  int script(const std::string& lines) {
    return shell(R"sh(node() { r=$1 n=$2; shift 2
      NODE_RANK=$r NNODES=$n SLURMD_NODENAME=n$r CUDA_VISIBLE_DEVICES= rankwire smoke --dump-path . --skip-dmesg \
        --expected-gpus 0 "$@"; }
    )sh" + lines);
  }

  std::string lists() const {
    return directory.read("/passing_nodes.txt") + "|" + directory.read("/failing_nodes.txt");
  }
};

TEST_F(Smoke, AHealthyNodePassesAndWritesPrimussFiles) {
  ASSERT_EQ(script("node 0 1"), 0) << output;
  EXPECT_THAT(output, ContainsRegex("\\[Rankwire:Smoke\\]\\[n0\\] wrote /.*/smoke/n0.json status=PASS duration="));
  EXPECT_EQ(lists(), "n0\n|");
  for (const char* key : {"schema", "run_id", "host", "node_rank", "status", "duration_sec", "fail_reasons", "findings",
                          "tier1", "tier2"}) {
    EXPECT_THAT(directory.read("/smoke/n0.json"), HasSubstr(fmt::format("\n  \"{}\": ", key)));
  }
  ASSERT_EQ(script("node 0 1 --require-tools 'no|<such>' >/dev/null 2>&1; grep '^##' smoke_report.md"), 0);
  EXPECT_EQ(output, R"(## Stack drift across cluster
## NIC firmware drift across cluster
## NIC / RDMA roll-call issues
## NIC port-count summary
## NIC excluded ports (informational)
## Host limits issues
## GPU visibility issues
## GPU low-level outliers (PCIe link / HBM)
## XGMI link issues
## Cluster clock + time daemons
## Tooling self-latency (`rocm-smi --version`)
## Tooling availability
## Busy GPUs / leaked processes
## GPU pre-touch HBM usage outliers
## GPU compute-activity outliers
## Failing nodes -- full reasons
### n0
)");
  EXPECT_THAT(directory.read("/smoke_report.md"), HasSubstr("the PATH lacks no\\|&lt;such&gt;"));
}

TEST_F(Smoke, NodesMayStartInAnyOrderAndOneThatFailsIsListed) {
  EXPECT_EQ(script("node 2 3 --shm-min-gb 999999; echo status $?; node 0 3 & node 1 3; wait $!"), 1) << output;
  EXPECT_THAT(output, HasSubstr("status 1\n"));
  EXPECT_EQ(lists(), "n0\nn1\n|n2\n");
}

TEST_F(Smoke, ASilentNodeFailsEvenIfItPassedLastTime) {
  ASSERT_EQ(script("node 1 2; node 0 2"), 0) << output;
  EXPECT_EQ(script("node 0 2 --wait-timeout-sec 0 --no-clean-dump-path"), 0) << output;
  EXPECT_EQ(script("node 0 2 --wait-timeout-sec 0"), 1) << output;
  EXPECT_THAT(directory.read("/smoke_report.md"), HasSubstr("&lt;missing-0&gt;"));
  EXPECT_EQ(directory.read("/smoke/n1.json"), "");
  EXPECT_EQ(script("echo 'n[0-1]' >nodes; node 0 2 --wait-timeout-sec 0 --expected-nodelist-file nodes"), 1);
  EXPECT_EQ(lists(), "n0\n|n1\n");
}

TEST_F(Smoke, ARequeuedJobDoesNotCountItsFirstAttempt) {
  const std::string step =
      R"sh(export SLURM_JOB_ID=9 SLURM_STEP_ID=0 SLURM_LOCALID=0 SLURM_STEP_NUM_TASKS=2 SLURM_STEP_NUM_NODES=2
    export SLURM_STEP_TASKS_PER_NODE='1(x2)' SLURM_STEP_NODELIST='n[0-1]'
    task() { SLURM_PROCID=$1 SLURM_NODEID=$1 node $1 2 $2 --wait-timeout-sec 0; }
  )sh";
  ASSERT_EQ(script(step + "task 1 run"), 0) << output;
  EXPECT_EQ(script("SLURM_JOB_ID=9 SLURM_RESTART_COUNT=1 node 0 1 aggregate --wait-timeout-sec 0"), 1) << output;
  EXPECT_THAT(output, HasSubstr("no node left a result"));
  EXPECT_EQ(script(step + "SLURM_RESTART_COUNT=1 task 0"), 1) << output;
  EXPECT_EQ(lists(), "n0\n|n1\n");
}

TEST_F(Smoke, WithoutAnIdANodeThatRunsAgainStartsANewRun) {
  const std::string aggregate = "; node 0 1 aggregate --wait-timeout-sec 0";
  ASSERT_EQ(script("node 0 2 run; node 1 2 run" + aggregate), 0) << output;
  EXPECT_EQ(script("node 0 2 run" + aggregate), 1) << output;
  EXPECT_EQ(script("node 1 2 run; node 0 2 run" + aggregate), 0) << output;
  EXPECT_EQ(script("node 0 2 run; node 1 2 run; sleep 0.05; node 0 2 --wait-timeout-sec 0"), 1)
      << "no report parts these";
  EXPECT_EQ(script("node 1 2 run --run-id 5; node 0 2 run --run-id 5; node 0 2 --run-id 5"), 0) << output;
}

TEST_F(Smoke, AResultThatWasJudgedCountsAgainOnlyIfAsked) {
  const std::string aggregate = "; node 0 1 aggregate --wait-timeout-sec 0 --expected-nodelist-file nodes";
  ASSERT_EQ(script("echo n1,n2 >nodes; node 1 2 run; SLURMD_NODENAME=n2 NNODES=2 NODE_RANK=0 CUDA_VISIBLE_DEVICES= "
                   "rankwire smoke run --dump-path . --skip-dmesg --expected-gpus 0" +
                   aggregate),
            0)
      << output;
  EXPECT_EQ(script("true" + aggregate), 1) << output;
  EXPECT_EQ(lists(), "|n1\nn2\n");
  EXPECT_EQ(script("true" + aggregate + " --no-clean-dump-path"), 0) << output;
  EXPECT_EQ(script("echo n0,n1 >nodes; node 0 2 run" + aggregate), 1) << output;
  EXPECT_EQ(lists(), "n0\n|n1\n");
}

TEST_F(Smoke, AnOldResultThatWasNeverJudgedNeitherPassesNorClears) {
  const std::string aggregate = "; node 0 1 aggregate --wait-timeout-sec 0";
  EXPECT_EQ(script("node 0 1 run; touch -d '1 minute ago' smoke/n0.json; echo n0 >failing_nodes.txt" + aggregate), 0);
  EXPECT_EQ(lists(), "|n0\n");
  EXPECT_EQ(script("rm -r smoke*; node 0 1 run; touch -d '3 days ago' smoke/n0.json" + aggregate), 1) << output;
  EXPECT_THAT(output, HasSubstr("no node left a result"));
}

TEST_F(Smoke, ANodeThatFindsItsOldResultKeepsTheOthersFreshOnes) {
  EXPECT_EQ(script("node 0 2 run; touch -d '3 days ago' smoke/n0.json; node 1 2; node 0 2 --wait-timeout-sec 0"), 0)
      << output;
  EXPECT_EQ(lists(), "n0\nn1\n|");
}

TEST_F(Smoke, ALateResultOfARecentRunThatNeverReportedStandsForNoNode) {
  EXPECT_EQ(script("node 0 2 run; touch -d '100 seconds ago' smoke/n0.json; node 1 2 run;"
                   "touch -d '30 seconds ago' smoke/n1.json; node 0 2 --wait-timeout-sec 0"),
            1)
      << output;
  EXPECT_THAT(lists(), testing::StartsWith("n0\n|"));
}

TEST_F(Smoke, AResultOfAnotherLaunchStandsForNoNode) {
  const std::string on = "CUDA_VISIBLE_DEVICES= rankwire smoke run --dump-path . --skip-dmesg --expected-gpus 0";
  for (const std::string& other : {"SLURMD_NODENAME=n1 " + on, "SLURMD_NODENAME=n1 NNODES=2 NODE_RANK=0 " + on,
                                   std::string("node 1 3 run"), std::string("(export MASTER_PORT=7; node 1 2 run)")}) {
    EXPECT_EQ(script("rm -rf smoke*; " + other + " && node 0 2 --wait-timeout-sec 0"), 1) << other;
    EXPECT_EQ(lists(), "n0\n|") << other;
  }
}

TEST_F(Smoke, SlurmJobsInOneDirectoryKeepEachOthersResults) {
  EXPECT_EQ(script(R"sh(task() {
      SLURM_JOB_ID=$1 SLURM_STEP_ID=0 SLURM_PROCID=$2 SLURM_NODEID=$2 SLURM_LOCALID=0 SLURM_STEP_NUM_TASKS=2 \
        SLURM_STEP_NUM_NODES=2 SLURM_STEP_TASKS_PER_NODE='1(x2)' SLURM_STEP_NODELIST="j$1n[0-1]" \
        SLURMD_NODENAME=j$1n$2 CUDA_VISIBLE_DEVICES= rankwire smoke $3 --dump-path . --skip-dmesg --expected-gpus 0 \
        --wait-timeout-sec 0; }
    task 2 1 run; task 1 1 run; task 1 0 && task 2 0)sh"),
            0)
      << output;
  EXPECT_EQ(lists(), "j2n0\nj2n1\n|");
}

TEST_F(Smoke, NodesAreListedByTheFullNamesThatSlurmGives) {
  EXPECT_EQ(script(R"sh(task() {
      SLURM_JOB_ID=3 SLURM_STEP_ID=0 SLURM_PROCID=$1 SLURM_NODEID=$1 SLURM_LOCALID=0 SLURM_STEP_NUM_TASKS=2 \
        SLURM_STEP_NUM_NODES=2 SLURM_STEP_TASKS_PER_NODE='1(x2)' SLURM_STEP_NODELIST='n[0-1].east.lab' \
        SLURMD_NODENAME=n$1.east.lab CUDA_VISIBLE_DEVICES= rankwire smoke $2 --dump-path . --skip-dmesg \
        --expected-gpus 0 --wait-timeout-sec 0; }
    task 1 run; task 0)sh"),
            0)
      << output;
  EXPECT_EQ(lists(), "n0.east.lab\nn1.east.lab\n|");
}

TEST_F(Smoke, AMissingToolIsClearedOnlyByThatTool) {
  EXPECT_EQ(script("node 0 1 --require-tools sh,nosuch; node 0 1 --require-tools sh"), 0) << output;
  EXPECT_EQ(lists(), "|n0\n");
  EXPECT_EQ(script("mkdir bin; ln -s /bin/sh bin/nosuch; PATH=$PATH:$PWD/bin; node 0 1 --require-tools nosuch"), 0);
  EXPECT_EQ(lists(), "n0\n|");
}

TEST_F(Smoke, ANodeThatRunsAgainTakesItsOldPassAway) {
  ASSERT_EQ(script("node 1 2; node 0 2"), 0) << output;
  EXPECT_EQ(script("node 1 2 --require-tools absent"), 1);
  EXPECT_EQ(directory.read("/passing_nodes.txt"), "");
}

TEST_F(Smoke, HostsThatDifferOnlyInTheirDomainsStayApart) {
  const std::string judge =
      " >nodes; node 0 1 aggregate --run-id 1 --wait-timeout-sec 0 --expected-nodelist-file nodes";
  EXPECT_EQ(
      script(R"sh(run() { host=$1; shift; SLURMD_NODENAME=$host CUDA_VISIBLE_DEVICES= rankwire smoke run --dump-path . \
        --skip-dmesg --expected-gpus 0 --run-id 1 "$@"; }
      run a.west --require-tools absent; run a.east; run b.east; echo a.east,a.west,b)sh" +
             judge),
      1);
  EXPECT_EQ(lists(), "a.east\nb.east\n|a.west\n") << output;
  EXPECT_EQ(script("echo a,b" + judge), 1);
  EXPECT_THAT(output, HasSubstr("a.east, a.west may be another host"));
  EXPECT_EQ(shell("SLURMD_NODENAME='a;b' rankwire smoke"), 2);
  EXPECT_THAT(output, HasSubstr("this node's name is 'a;b'"));
}

TEST_F(Smoke, RunAndAggregateWorkApartAndTheResultsSayHowManyToExpect) {
  EXPECT_EQ(script("node 0 2 run; rankwire smoke aggregate --dump-path . --wait-timeout-sec 0"), 1) << output;
  EXPECT_THAT(output, HasSubstr("1 node left no result"));
  EXPECT_EQ(script("node 1 2 run; node 0 2 run; rankwire smoke aggregate --dump-path ."), 0) << output;
  EXPECT_EQ(lists(), "n0\nn1\n|");
}

TEST_F(Smoke, OfSeveralRanksOnANodeOnlyTheFirstScreens) {
  EXPECT_EQ(
      shell("rankwire run -n 3 -- rankwire smoke --skip-dmesg --skip-gpu-tests --expected-gpus 0 | grep -c wrote"), 0);
  EXPECT_THAT(output, testing::EndsWith("1\n"));
}

TEST_F(Smoke, KeepsPrimussPrefixesAndExitStatusesWhenAsked) {
  EXPECT_EQ(script("node 0 1 run --expected-gpus 1"), 1);
  EXPECT_EQ(script("node 0 1 run --expected-gpus 1 --primus-compatible"), 0);
  EXPECT_THAT(output, ContainsRegex("^\\[[0-9:]{8}\\]\\[node-smoke\\]\\[n0\\] wrote .* status=FAIL"));
  EXPECT_EQ(script("node 0 1 --expected-gpus 1 --primus-compatible"), 1);
  EXPECT_THAT(output, HasSubstr("[Primus:NodeSmoke] Failing: /"));
}

TEST_F(Smoke, BadInputIsRefusedByName) {
  for (const auto& [flags, cause] : {std::pair{"--tier2", "--tier2"},
                                     {"--shm-min-gb nan", "'nan' is no number"},
                                     {"--wait-timeout-sec -1", "--wait-timeout-sec"},
                                     {"--run-id 'a b'", "--run-id"},
                                     {"walk", "walk"},
                                     {"--expected-nodelist-file absent", "'absent'"},
                                     {"--dump-path script/x", "cannot create"}}) {
    EXPECT_EQ(script(std::string("node 0 1 ") + flags), 2) << flags;
    EXPECT_THAT(output, HasSubstr(cause));
  }
}

}  // namespace
}  // namespace rw
