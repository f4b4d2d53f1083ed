// Preflight's verdict on GPUs that NVML lists, with a CUDA driver that may not agree.
#include <nlohmann/json.hpp>

#include "cli/program.hpp"

namespace rw {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

struct PreflightGpus : ProgramTest {
  /// In the script, `preflight` runs one small test on a host to which NVML shows one GPU.
  int script(const std::string& lines) {
    return shell(
        "unset CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER\nexport FAKE_NVML=gb10 LD_LIBRARY_PATH='" FAKE_NVML_DIRECTORY
        "':'" FAKE_CUDA_DIRECTORY R"sh('
      flags='--tests intra-allreduce --quick --comm-sizes-mb 1 --disable-pdf --dump-path . --report-file-name r'
      preflight() { rankwire preflight $flags --ranks-per-node 2 "$@"; }
    )sh" +
        lines);
  }

  std::string failures() const {
    const nlohmann::json report = nlohmann::json::parse(directory.read("/r.json"));
    std::string codes;
    for (const auto& finding : report["findings"]) {
      if (finding["level"] == "fail") codes += finding["code"].get<std::string>() + ";";
    }
    return codes;
  }
};

TEST_F(PreflightGpus, ThoseThatCudaCannotStartFailTheNodeUntilTheyPass) {
  EXPECT_EQ(script("FAKE_CUDA_GPUS=0 preflight"), 1) << output;
  EXPECT_THAT(output, ContainsRegex("FAIL: NVML shows the job 1 GPU, .*CUDA_ERROR_NO_DEVICE.*unusable-gpu on ."));
  EXPECT_EQ(failures(), "unusable-gpu;");

  EXPECT_EQ(script("FAKE_CUDA_GPUS=0 preflight --device cpu"), 0) << output;
  EXPECT_THAT(output, Not(HasSubstr("-gpu on ")));
  EXPECT_EQ(directory.read("/passing_nodes.txt"), "");

  EXPECT_EQ(script("FAKE_CUDA_GPUS=1 preflight"), 0) << output;
  EXPECT_EQ(directory.read("/failing_nodes.txt"), "");
}

TEST_F(PreflightGpus, OnlyARunOnAllOfThemClearsTheNode) {
  const std::string four = "export FAKE_NVML=nvswitch-4 FAKE_CUDA_GPUS=4; ";
  EXPECT_EQ(script(four + "FAKE_CUDA_GPUS=3 preflight"), 1) << output;
  EXPECT_EQ(script(four + "CUDA_VISIBLE_DEVICES=0,1 FAKE_CUDA_GPUS=2 preflight"), 0) << output;
  EXPECT_THAT(output, Not(HasSubstr("untested-gpu")));
  EXPECT_EQ(directory.read("/passing_nodes.txt"), "");
  EXPECT_EQ(script(four + "preflight"), 0) << output;
  EXPECT_THAT(output, ContainsRegex("WARN: the tests used 2 of the 4 GPUs .*untested-gpu"));
  EXPECT_EQ(directory.read("/passing_nodes.txt"), "");
  EXPECT_EQ(script(four + "rankwire preflight $flags"), 0) << output;
  EXPECT_EQ(directory.read("/failing_nodes.txt"), "") << output;
}

TEST_F(PreflightGpus, ANodeThatCannotGiveTheDeviceListsItself) {
  EXPECT_EQ(script("SLURMD_NODENAME=n7 FAKE_CUDA_GPUS=0 preflight --device cuda"), 2) << output;
  EXPECT_EQ(directory.read("/failing_nodes.txt"), "n7\n");
}

TEST_F(PreflightGpus, TheInfoReportStartsThemToo) {
  const std::string info = " rankwire preflight --gpu --disable-pdf --dump-path . --report-file-name r";
  EXPECT_EQ(script("FAKE_CUDA_GPUS=0" + info), 1) << output;
  EXPECT_EQ(failures(), "unusable-gpu;");
  EXPECT_EQ(script("FAKE_CUDA_GPUS=0" + info + " --device cpu"), 0) << output;
  EXPECT_EQ(directory.read("/passing_nodes.txt"), "");
  EXPECT_EQ(script("FAKE_CUDA_GPUS=1" + info), 0) << output;
  EXPECT_EQ(directory.read("/failing_nodes.txt"), "");
}

TEST_F(PreflightGpus, ALostOrUnstartedOneFailsThoughTheOthersWork) {
  EXPECT_EQ(script("FAKE_NVML=lost FAKE_CUDA_GPUS=3 preflight"), 1) << output;
  EXPECT_EQ(failures(), "lost-gpu;");
  EXPECT_EQ(script("FAKE_NVML=nvswitch-4 FAKE_CUDA_GPUS=3 preflight"), 1) << output;
  EXPECT_THAT(output, HasSubstr("NVML shows the job 4 GPUs, but CUDA starts 3"));
}

TEST_F(PreflightGpus, ThoseThatTheJobWasNotGivenAreNoFault) {
  EXPECT_EQ(script("CUDA_VISIBLE_DEVICES= FAKE_CUDA_GPUS=0 preflight"), 0) << output;
  EXPECT_THAT(output, Not(HasSubstr("-gpu on ")));
}

TEST_F(PreflightGpus, ABuildThatDoesNotSuitThemWarns) {
  EXPECT_EQ(script("LD_LIBRARY_PATH='" OLD_DRIVER_DIRECTORY "':$LD_LIBRARY_PATH preflight"), 0) << output;
  EXPECT_THAT(output, ContainsRegex("WARN: .*left out 1 GPU: .*has no function.*untested-gpu"));
  EXPECT_EQ(script("FAKE_CUDA_GPUS=1 FAKE_CUDA_LACKS_KERNELS=1 preflight"), 0) << output;
  EXPECT_THAT(output, ContainsRegex("WARN: .*left out 1 GPU: .*NO_BINARY_FOR_GPU.*untested-gpu"));
}

TEST_F(PreflightGpus, TheOtherNodesGoOnOnTheirOwnGpus) {
  if (shell("unshare --map-root-user --uts --net ip link set lo up") != 0) GTEST_SKIP() << "namespaces cannot be made";
  directory.write("/job", R"sh(ip link set lo up
    for node in 0 1 2; do
      NNODES=3 NODE_RANK=$node MASTER_ADDR=127.0.0.1 MASTER_PORT=29500 FAKE_CUDA_GPUS=$((node != 1)) \
        FAKE_NVML=$([ $node = 1 ] && echo $2 || echo gb10) unshare --uts \
        sh -c "hostname n$node.lab; rankwire preflight $1 --tests inter-allreduce --ranks-per-node 1; echo exit \$?" &
    done; wait)sh");
  for (const std::string nvml : {"gb10", "no-module"}) {
    SCOPED_TRACE(nvml);
    script(R"(rm -f *_nodes.*; unshare --map-root-user --net sh job "$flags" )" + nvml);
    EXPECT_THAT(output, ContainsRegex("(exit 1.*){3}"));
    EXPECT_THAT(output, HasSubstr("the tests run on device memory"));
    EXPECT_EQ(failures(), "unusable-gpu;") << output;
    EXPECT_EQ(directory.read("/failing_nodes.txt"), "n1.lab\n");
    EXPECT_EQ(directory.read("/passing_nodes.txt"), "n0.lab\nn2.lab\n");
  }
}

TEST_F(PreflightGpus, ADriverThatLacksOurFunctionsDoesNotFailSmoke) {
  EXPECT_EQ(script("LD_LIBRARY_PATH='" OLD_DRIVER_DIRECTORY
                   "':$LD_LIBRARY_PATH rankwire smoke --skip-dmesg --shm-min-gb 0 --dump-path ."),
            0)
      << output;
  EXPECT_THAT(output, ContainsRegex("WARN: .*has no function.*not-probed"));
}

TEST_F(PreflightGpus, PyxisAndKubeflowTestEveryGpuOfEveryNode) {
  if (shell("unshare --map-root-user --uts --net ip link set lo up") != 0) GTEST_SKIP() << "namespaces cannot be made";
  directory.write("/job", R"sh(ip link set lo up
    export MASTER_ADDR=127.0.0.1 MASTER_PORT=29500 FAKE_NVML=nvswitch-4 CUDA_VISIBLE_DEVICES=0,1 FAKE_CUDA_GPUS=2
    for n in 0 1; do
      pyxis="RANK=$n WORLD_SIZE=2 LOCAL_RANK=0 SLURM_PROCID=$n SLURM_NODEID=$n SLURM_LOCALID=0 SLURM_JOB_ID=4
        SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2 SLURM_STEP_NUM_NODES=2 SLURM_STEP_TASKS_PER_NODE=1(x2)"
      trainer="PET_NNODES=2 PET_NODE_RANK=$n PET_NPROC_PER_NODE=2"
      pytorch_job="$trainer RANK=$n WORLD_SIZE=4"
      eval "variables=\$$2"
      env $variables unshare --uts sh -c "hostname n$n; rankwire preflight $1; echo exit \$?" &
    done; wait)sh");
  for (const std::string launcher : {"pyxis", "trainer", "pytorch_job"}) {
    SCOPED_TRACE(launcher);
    script(R"(rm -f *_nodes.*; unshare --map-root-user --net sh job "$flags" )" + launcher);
    EXPECT_THAT(output, ContainsRegex("(exit 0.*){2}"));
    EXPECT_THAT(output, HasSubstr("the tests run on device memory"));
    EXPECT_THAT(output, Not(HasSubstr("untested-gpu")));
    EXPECT_EQ(directory.read("/passing_nodes.txt"), "n0\nn1\n");
  }
}

TEST_F(PreflightGpus, ANodeThatNeverArrivesIsCalledByItsNumber) {
  if (shell("unshare --map-root-user --net ip link set lo up") != 0) GTEST_SKIP() << "namespaces cannot be made";
  EXPECT_EQ(script(R"sh(NNODES=2 NODE_RANK=0 MASTER_ADDR=127.0.0.1 MASTER_PORT=29500 unshare --map-root-user --net \
      sh -c "ip link set lo up; rankwire preflight $flags --ranks-per-node 2 --dist-timeout-sec 1")sh"),
            2)
      << output;
  EXPECT_THAT(output, HasSubstr("absent: node 1 of 2"));
}

}  // namespace
}  // namespace rw
