// Jobs on fake machines. Each rank is a process, unless a test says otherwise, and rank r has GPU r.
#pragma once

#include "fakes/nvidia/application.hpp"
#include "fakes/nvidia/fake_cuda/fake_cuda.hpp"
#include "fakes/nvidia/fake_nccl.hpp"
#include "fakes/nvml/fake_nvml.hpp"
#include "hardware/workbench.hpp"
#include "support/ranks.hpp"

#define EXPECT_FINE(status) EXPECT_EQ((status).message(), "")

namespace rw::test {

using gpu::Workbench;
using testing::ElementsAre;
using testing::HasSubstr;

struct GpuJob {
  int size = 2;
  Variables variables = {};
  std::string machine = "dgx1";  ///< One of the fake NVML's.
  std::function<void(int rank)> arrange = [](int) {};
  std::set<int> victims = {};
  rw_options options = RW_OPTIONS_INIT;
};

inline GpuJob with_independent_sends(GpuJob job) {
  job.options.independent_sends = 1;
  return job;
}

/// Runs `body(rank)` with the machine in place, and no communicator yet.
inline void on_machine(const GpuJob& job, const std::function<void(int)>& body) {
  run_processes({job.size, job.variables, job.victims}, [&](int rank) {
    fake_cuda::machine().gpus = std::max(job.size, 8);
    ::setenv("XDG_CONFIG_HOME", "/nonexistent", 1);  // The user's own tuning must not count.
    fake_nvml::install(fake_nvml::machine(job.machine));
    job.arrange(rank);
    body(rank);
  });
}

inline rw_status create_on_gpu(int gpu, rw_comm** comm, rw_options options = RW_OPTIONS_INIT) {
  const std::string device = fmt::format("cuda:{}", gpu);
  options.device = device.c_str();
  return rw_comm_create(&options, comm);
}

/// Enough for every scenario at this count.
inline constexpr std::size_t kLargeCount = 70'001;

inline void with_workbench(rw_comm* comm, int gpu, const std::function<void(Workbench&)>& body) {
  const Application application(gpu);
  const std::size_t bytes = gpu::workbench_bytes(kLargeCount, rw_comm_size(comm));
  Workbench bench = must(Workbench::create(comm, application.device(), bytes));
  body(bench);
  static_cast<void>(rw_barrier(comm, nullptr));
}

inline void run_on_gpus(const GpuJob& job, const std::function<void(Workbench&)>& body) {
  on_machine(job, [&](int rank) {
    rw_comm* comm = nullptr;
    ASSERT_RW_OK(nullptr, create_on_gpu(rank, &comm, job.options));
    with_workbench(comm, rank, body);
    rw_comm_destroy(comm);
  });
}

inline void expect_transport(const Workbench& bench, const char* transport) {
  for (int peer = 0; peer < bench.ranks(); ++peer) {
    EXPECT_STREQ(rw_comm_device_transport(bench.comm(), peer), peer == bench.rank() ? "self" : transport)
        << rw_comm_device_reason(bench.comm());
  }
}

inline rw_status sum(const Workbench& bench, std::size_t count = 100) {
  return rw_all_reduce(bench.comm(), bench.memory(), bench.memory(), count, RW_F32, RW_SUM, bench.stream());
}

inline Status compare_sums(Workbench& bench, std::size_t count) {
  return bench.compare("sum", RW_F32, count * sizeof(float), [&](std::byte* memory, void* stream) {
    return rw_all_reduce(bench.comm(), memory, memory, count, RW_F32, RW_SUM, stream);
  });
}

/// A path by its name, and the setting that forces it.
struct Forced {
  const char* name;
  const char* transport;
  bool has_both_backends = false;

  Variables variables(Variables others = {}) const {
    others["RANKWIRE_TRANSPORT"] = transport;
    if (transport == std::string_view("auto") && !has_both_backends) others["FAKE_NCCL_IS_BROKEN"] = "1";
    return others;
  }
};

inline constexpr Forced kPeer{"peer", "auto"};
inline constexpr Forced kBoth{"peer", "auto", true};
inline constexpr Forced kNccl{"nccl", "nccl"};
inline constexpr Forced kStaged{"staged", "shm"};
inline constexpr Forced kProxy{"proxy", "tcp"};

inline std::string name_of_path(const testing::TestParamInfo<Forced>& info) {
  return info.param.has_both_backends ? "both" : info.param.name;
}

}  // namespace rw::test
