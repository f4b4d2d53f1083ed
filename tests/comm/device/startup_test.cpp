#include "comm/device/fixture.hpp"

namespace rw::test {
namespace {

using fake_cuda::machine;
using fake_cuda::only;
using testing::AllOf;
using testing::IsEmpty;
using testing::StartsWith;

std::vector<std::string> findings_of(const rw_comm* comm) {
  std::vector<std::string> findings;
  for (int i = 0; const char* finding = rw_comm_device_finding(comm, i); ++i) findings.emplace_back(finding);
  return findings;
}

/// Every rank must choose this path for this reason, and get right sums from it.
void expect_choice(const GpuJob& job, const char* transport, const testing::Matcher<std::string>& reason,
                   const testing::Matcher<std::vector<std::string>>& findings = IsEmpty()) {
  run_on_gpus(job, [&](Workbench& bench) {
    expect_transport(bench, transport);
    EXPECT_THAT(rw_comm_device_reason(bench.comm()), reason);
    EXPECT_THAT(findings_of(bench.comm()), findings);
    EXPECT_FINE(compare_sums(bench, 1000));
  });
}

void expect_refusal(const GpuJob& job, rw_status status, const char* words, const std::vector<int>& at_fault) {
  on_machine(job, [&](int rank) {
    rw_comm* comm = nullptr;
    EXPECT_EQ(create_on_gpu(rank, &comm), status);
    EXPECT_THAT(rw_last_error(nullptr), HasSubstr(words));
    EXPECT_EQ(culprits(nullptr), at_fault);
  });
}

TEST(DeviceStartup, HasBothBackendsBehindAnNvswitch) {
  expect_choice({8, {}, "nvswitch"}, "peer",
                "our kernels, on proven NVLink; NCCL above the default limits for NVSwitch");
}

// A copy that was made would be lost, and become a finding.
TEST(DeviceStartup, MakesNoCopyBetweenGpusWhoseResultCannotMatter) {
  const auto fault = [](int) { machine().loses_copies = only(1, 0); };
  expect_choice({2, {}, "pcie", fault}, "staged",
                "our kernels, on pinned host memory that the GPUs share, where NVML shows no NVLink; NCCL above the "
                "default limits for PCIe");
  expect_choice({2, {{"NCCL_P2P_DISABLE", "1"}}, "nvswitch", fault}, "staged", HasSubstr("NCCL_P2P_DISABLE is set"));
}

TEST(DeviceBuffers, OneOnAGpuThatCannotBeReachedIsRefused) {
  on_machine({1}, [](int) {
    Application own(0);
    Application other(1);
    EXPECT_FINE(own.device().check_reachable("in", own.upload(Bytes(8))));
    EXPECT_THAT(own.device().check_reachable("in", other.upload(Bytes(8))).message(),
                HasSubstr("in is memory of another GPU"));
  });
}

TEST(DeviceStartup, GivesEachPairOfADgx1ItsOwnTransport) {
  const auto cube_mesh = [](int) { machine().peer_access = fake_nvml::machine("dgx1").nvlink; };
  run_on_gpus({8, {{"RANKWIRE_FALLBACK", "error"}}, "dgx1", cube_mesh}, [](Workbench& bench) {
    for (int peer = 1; peer < 8; ++peer)
      EXPECT_STREQ(rw_comm_device_transport(bench.comm(), bench.rank() ^ peer), peer <= 4 ? "peer" : "staged");
    EXPECT_FINE(compare_sums(bench, 1000));
  });
}

TEST(DeviceStartup, StagesAPairThatHasNvlinkButNoPeerAccess) {
  const auto one_way = [](int) { machine().peer_access = only(0, 1); };
  expect_choice({2, {{"RANKWIRE_FALLBACK", "error"}}, "nvswitch", one_way}, "staged",
                HasSubstr("the driver offers no peer access from GPU 1 to GPU 0"));
}

TEST(DeviceStartup, DoesNotTakeAFailedQueryForNvlink) {
  expect_choice({3, {}, "failing-query"}, "staged",
                HasSubstr("did not say how they are wired; NCCL above the default limits for unknown wiring"));
}

TEST(DeviceStartup, LeavesMoreThanSixteenRanksToNccl) {
  expect_choice({17}, "nccl", HasSubstr("the kernels take up to 16 ranks"));
}

TEST(DeviceStartup, FindsACopyThatReportsSuccessAndLosesTheBytes) {
  const auto fault = [](int) { machine().loses_copies = only(1, 0); };
  const auto finding = AllOf(StartsWith("peer access from rank 1 (" + fake_cuda::uuid_of(1) + ") to rank 0"),
                             HasSubstr("a copy reported success, but 65536 of 65536 bytes did not arrive"));
  expect_choice({2, {}, "nvswitch", fault}, "staged",
                HasSubstr("not NCCL, because it would use the peer access that failed"), ElementsAre(finding));
  expect_refusal({3, {{"RANKWIRE_FALLBACK", "error"}}, "nvswitch", fault}, RW_ERROR_LINK, "RANKWIRE_FALLBACK is error",
                 {0, 1});
}

TEST(DeviceStartup, FindsStoresThatVanishForNcclToo) {
  const auto fault = [](int) { machine().loses_stores = only(0, 1); };
  expect_choice({2, {}, "nvswitch", fault}, "staged", testing::_,
                ElementsAre(HasSubstr("a kernel's stores reported success")));
  expect_choice({2, {}, "pcie", fault}, "staged", HasSubstr("not NCCL"),
                ElementsAre("NCCL failed a probe: on rank 1, its all_to_all gave wrong bytes from rank 0"));
  expect_refusal({2, {{"RANKWIRE_TRANSPORT", "nccl"}}, "pcie", fault}, RW_ERROR_LINK, "gave wrong bytes", {0, 1});
}

TEST(DeviceStartup, FindsSignalsThatVanishAndStages) {
  const auto fault = [](int) { machine().loses_signals = only(1, 0); };
  expect_choice({2, {{"RANKWIRE_TIMEOUT", "3"}}, "nvswitch", fault}, "staged", testing::_,
                ElementsAre(StartsWith("the kernels failed a probe")));
}

TEST(DeviceStartup, GoesOnWithoutAnNcclThatNeverConnects) {
  for (const int version : {22105, 22809}) {
    const auto fault = [=](int) {
      fake_nccl::behaviour().never_connects = true;
      fake_nccl::behaviour().version = version;
    };
    expect_choice({2, {{"RANKWIRE_TIMEOUT", "2"}}, "pcie", fault}, "staged",
                  HasSubstr("NCCL could not connect: on rank 0, ncclCommInitRankConfig did not finish in time"));
  }
}

TEST(DeviceStartup, GivesUpOnACopyThatHangs) {
  const auto fault = [](int) { machine().copies_hang = only(0, 1); };
  expect_refusal({2, {{"RANKWIRE_TIMEOUT", "3"}, {"RANKWIRE_FALLBACK", "error"}}, "nvswitch", fault}, RW_ERROR_LINK,
                 "a copy did not finish in time", {0, 1});
}

TEST(DeviceStartup, NamesTheRankWhoseGpuIsLostOrWhoseDriverNeverAnswers) {
  expect_refusal({3, {}, "nvswitch", [](int) { fake_cuda::lose(1); }}, RW_ERROR_SYSTEM,
                 "on rank 1, cuDevicePrimaryCtxRetain failed: CUDA_ERROR_DEVICE_UNAVAILABLE", {1});
  expect_refusal({3, {{"RANKWIRE_TIMEOUT", "3"}}, "nvswitch", [](int) { machine().never_answer = {2}; }},
                 RW_ERROR_TIMEOUT, "on rank 2, the CUDA driver did not answer in 1.5 s while opening GPU 2", {2});
  expect_refusal({2, {}, "nvswitch", [](int) { machine().gpus = 1; }}, RW_ERROR_INVALID_ARGUMENT, "there is no GPU 1",
                 {1});
}

TEST(DeviceStartup, NamesTheRankWithAnotherNccl) {
  const auto newer = [](int rank) { fake_nccl::behaviour().newer_by = rank; };
  expect_refusal({2, {{"RANKWIRE_TRANSPORT", "nccl"}}, "pcie", newer}, RW_ERROR_LINK, "rank 1 has NCCL 2", {0, 1});
}

TEST(DeviceStartup, DoesNotUseAnNcclThatIsToldToBlockAndCannotBeInterrupted) {
  const auto older = [](int) { fake_nccl::behaviour().version = 22105; };
  expect_choice({3, {{"NCCL_COMM_BLOCKING", "1"}}, "pcie", older}, "staged", HasSubstr("NCCL_COMM_BLOCKING is set"));
}

TEST(DeviceStartup, DoesWithoutAnNcclThatWouldCrashOnAFailedConnection) {
  const auto install = [](int) { fake_nccl::behaviour().version = 22203; };
  expect_choice({2, {}, "pcie", install}, "staged", HasSubstr("set NCCL_RUNTIME_CONNECT=0"));
  expect_choice({2, {{"NCCL_RUNTIME_CONNECT", "0"}}, "pcie", install}, "staged", HasSubstr("NCCL above"));
}

TEST(DeviceStartup, WithoutAGpuOnOneRankHostMemoryStillWorks) {
  on_machine({2, {}, "pcie", [](int rank) { machine().gpus = 1 - rank; }}, [](int) {
    rw_comm* comm = nullptr;
    ASSERT_RW_OK(nullptr, rw_comm_create(nullptr, &comm));
    for (int attempt = 0; attempt < 2; ++attempt) {
      EXPECT_EQ(rw_barrier(comm, RW_STREAM_DEFAULT), RW_ERROR_UNAVAILABLE);
      EXPECT_THAT(rw_last_error(comm), HasSubstr("on rank 1, no usable GPU"));
      EXPECT_RW_OK(comm, rw_barrier(comm, nullptr));
    }
    rw_comm_destroy(comm);
  });
}

TEST(DeviceStartup, EndsTheSameOnAllRanksWhicheverAllocationFails) {
  for (int succeeding = 0; succeeding < 17; succeeding += 2) {
    on_machine({2, {{"RANKWIRE_FALLBACK", "error"}, {"RANKWIRE_REDUCTION", "fastest"}}}, [&](int rank) {
      if (rank == 1) machine().allocations_left = succeeding;
      rw_comm* comm = nullptr;
      EXPECT_EQ(create_on_gpu(rank, &comm), RW_ERROR_LINK);
      EXPECT_THAT(rw_last_error(nullptr), AllOf(HasSubstr("on rank 1"), HasSubstr("CUDA_ERROR_OUT_OF_MEMORY")));
    });
  }
}

}  // namespace
}  // namespace rw::test
