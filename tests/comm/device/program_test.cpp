// The programs on fake GPUs.
#include <filesystem>
#include <nlohmann/json.hpp>

#include "cli/program.hpp"

namespace rw {
namespace {

using testing::HasSubstr;

struct DeviceProgram : ProgramTest {
  int on_gpus(int gpus, const std::string& command) {
    return shell("LD_LIBRARY_PATH='" FAKES "' FAKE_CUDA_GPUS=" + std::to_string(gpus) + " " + command);
  }
};

TEST_F(DeviceProgram, BenchUsesTheGpusWhenThereAreSome) {
  for (const std::string collective : {"all-reduce", "reduce-scatter", "send-recv"}) {
    ASSERT_EQ(on_gpus(2, "rankwire bench " + collective + " -b 8 -e 128K -f 128 -n 2 -w 1"), 0) << output;
    EXPECT_THAT(output, HasSubstr("device  1 Fake GPU"));
    EXPECT_THAT(output, HasSubstr("Transport staged for 1 pair: our kernels"));
    EXPECT_THAT(output, HasSubstr("Out of bounds values : 0 OK"));
  }
  for (const char* command :
       {"RANKWIRE_DEVICE=cpu rankwire bench -e 8", "RANKWIRE_DEVICE=cuda rankwire bench -e 8 --device cpu"}) {
    ASSERT_EQ(on_gpus(2, command), 0) << output;
    EXPECT_THAT(output, HasSubstr("host memory"));
  }
}

TEST_F(DeviceProgram, AskingForCudaWithNoGpuExitsTwoAndSaysWhy) {
  for (const std::string command : {"bench -e 8", "preflight --quick"}) {
    const std::string line = "rankwire " + command;
    for (const std::string& asking :
         {"RANKWIRE_DEVICE=cuda " + line, line + " --device cuda", line + " --backend nccl"}) {
      EXPECT_EQ(on_gpus(0, asking), 2);
      EXPECT_THAT(output, HasSubstr("no usable GPU: cuInit failed: CUDA_ERROR_NO_DEVICE"));
    }
    EXPECT_EQ(on_gpus(2, line + " --device cpu --backend both"), 2);
    EXPECT_THAT(output, HasSubstr("--backend asks for NCCL, but the device is cpu"));
  }
}

TEST_F(DeviceProgram, PreflightTimesOurPathBesideNcclAndReportsAFailedPair) {
  const std::string preflight = "rankwire preflight --quick --tests intra-allreduce --comm-sizes-mb 1";
  ASSERT_EQ(on_gpus(2, preflight), 0) << output;
  EXPECT_THAT(output, HasSubstr("the tests run on device memory: our kernels"));
  EXPECT_THAT(output, HasSubstr("through NCCL"));

  EXPECT_EQ(on_gpus(2, "FAKE_CUDA_LOSES_STORES=1-0 " + preflight), 1);
  EXPECT_THAT(output, HasSubstr("gave wrong bytes from rank 1"));
}

TEST_F(DeviceProgram, TheBackendChoosesWhichPathsAreTimed) {
  const auto expect_paths = [&](const std::string& command, const char* ours, const char* theirs) {
    for (const std::string_view backend : {"rankwire", "nccl", "both"}) {
      ASSERT_EQ(on_gpus(2, fmt::format("rankwire {} --backend {}", command, backend)), 0) << output;
      EXPECT_EQ(testing::Value(output, testing::ContainsRegex(ours)), backend != "nccl") << output;
      EXPECT_EQ(testing::Value(output, testing::ContainsRegex(theirs)), backend != "rankwire") << output;
    }
  };
  expect_paths("bench -e 1K -n 2 -w 1", "Transport staged", "Transport nccl");
  expect_paths("preflight --quick --tests intra-allreduce --comm-sizes-mb 1", "B/s\n", "through NCCL");
}

struct Tune : DeviceProgram {
  int with_own_tuning(const std::string& command) { return on_gpus(2, "XDG_CONFIG_HOME=$PWD/config " + command); }

  void tune() {
    ASSERT_EQ(with_own_tuning("rankwire tune --ranks-per-node 2 --max-kib 1"), 0) << output;
    file = "/config/rankwire/" +
           std::filesystem::directory_iterator(directory.path() + "/config/rankwire")->path().filename().string();
  }

  nlohmann::json plan() {
    EXPECT_EQ(with_own_tuning("rankwire plan --ranks-per-node 2 --json"), 0) << output;
    return nlohmann::json::parse(output);
  }

  std::string file;
};

TEST_F(Tune, PrintsBothTimesAndStoresLimitsThatTheNextJobUses) {
  EXPECT_EQ(plan()["gpu_limits"][0],
            nlohmann::json({{"collective", "all_reduce"}, {"own_up_to_bytes", 0}, {"source", "default"}}));
  tune();
  EXPECT_THAT(output, testing::ContainsRegex("ours \\(us\\) +NCCL \\(us\\).*all-gather +1 KiB +[0-9.]+ +[0-9.]+"));
  nlohmann::json stored = nlohmann::json::parse(directory.read(file));
  EXPECT_EQ(stored["key"]["gpu"], "Fake GPU");
  stored["own_up_to_bytes"]["all_reduce"] = 12345;
  directory.write(file, "\xEF\xBB\xBF" + stored.dump(1, '\t') + "\r\n");
  EXPECT_EQ(plan()["gpu_limits"][0],
            nlohmann::json({{"collective", "all_reduce"}, {"own_up_to_bytes", 12345}, {"source", "tuned"}}));
}

TEST_F(Tune, ADamagedOrForeignFileIsIgnoredWithAWarning) {
  tune();
  const std::string text = directory.read(file);
  const auto changed = [&](const char* pointer, const nlohmann::json& value) {
    nlohmann::json stored = nlohmann::json::parse(text);
    stored[nlohmann::json::json_pointer(pointer)] = value;
    return stored.dump();
  };
  for (const auto& [content, cause] : std::initializer_list<std::pair<std::string, const char*>>{
           {text.substr(0, text.size() / 2), "it is damaged at byte"},
           {"[]", "it lacks a field"},
           {changed("/key/gpu", "Another GPU"), "it was made for another gpu"},
           {changed("/schema", 2), "its schema is not 1"},
           {changed("/own_up_to_bytes/send", -1), "its limit for send"}}) {
    directory.write(file, content);
    const nlohmann::json report = plan();
    EXPECT_EQ(report["gpu_limits"][0]["source"], "default") << cause;
    EXPECT_THAT(report["findings"].dump(), testing::AllOf(HasSubstr("tuning-ignored"), HasSubstr(cause)));
  }
}

TEST_F(Tune, SaysWhyThereIsNothingToTuneAndStoresNothing) {
  EXPECT_EQ(with_own_tuning("FAKE_NCCL_IS_BROKEN=1 rankwire tune --ranks-per-node 2"), 2);
  EXPECT_THAT(output, HasSubstr("only one backend"));
  EXPECT_EQ(on_gpus(0, "XDG_CONFIG_HOME=$PWD/config rankwire tune"), 2);
  EXPECT_THAT(output, HasSubstr("no usable GPU"));
  EXPECT_FALSE(std::filesystem::exists(directory.path() + "/config"));
}

TEST_F(DeviceProgram, BenchTimesPlainNccl) {
  ASSERT_EQ(on_gpus(2, "FAKE_CUDA_LACKS_KERNELS=1 rankwire bench -b 1K -e 1K -n 2 -w 1 --backend nccl"), 0) << output;
  EXPECT_THAT(output, HasSubstr("Out of bounds values : 0 OK"));
}

TEST_F(DeviceProgram, TheHardwareChecksOfNcclRun) {
  EXPECT_EQ(on_gpus(1, "gpu-check apart nccl"), 0) << output;
  EXPECT_THAT(output, HasSubstr(" 0 failed, 0 skipped"));
}

TEST_F(DeviceProgram, PreflightChecksTheProductOfCublas) {
  const std::string preflight = "rankwire preflight --quick --tests gemm --ranks-per-node 1";
  ASSERT_EQ(on_gpus(1, preflight + " && cat $(find . -name '*.md')"), 0) << output;
  EXPECT_THAT(output, HasSubstr("bf16 through cuBLAS"));
  EXPECT_THAT(output, HasSubstr("copy from pinned host memory"));
  EXPECT_EQ(on_gpus(1, "FAKE_CUBLAS_DROPS_TERMS=1 " + preflight), 1);
  EXPECT_THAT(output, HasSubstr("WRONG"));
}

}  // namespace
}  // namespace rw
