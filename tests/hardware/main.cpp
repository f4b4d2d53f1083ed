// gpu-check: everything about the GPU code that only a GPU can show. docs/hardware.md explains the table.
#include <rankwire/peer.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "hardware/checks.hpp"
#include "hardware/job.hpp"

namespace rw::gpu {
namespace {

/// A call into a wedged driver has no deadline of its own.
constexpr unsigned kWatchdogSeconds = 470;

struct Group {
  std::string_view name;
  void (*run)(const Gpu&, Table&);     ///< Null if the build lacked its header.
  void (*run_jobs)(Table&) = nullptr;  ///< Instead, for a group whose work is done by other processes.
};

// NVML comes first, to see the GPU idle.
constexpr Group kGroups[] = {
    {"nvml", check_nvml},
    {"exactness", check_exactness},
    {"brief", check_briefly},
    {"replay", check_replay},
    {"failure", check_failure},
    {"driver", check_driver},
    {"speed", check_speed},
#ifdef RW_HAVE_CUBLAS
    {"cublas", check_cublas},
#else
    {"cublas", nullptr},
#endif
    {"api", nullptr, check_api_on_one_gpu},
    {"nccl", nullptr, check_nccl_on_one_gpu},
    {"apart", nullptr, check_api_apart},
    {"gpus", nullptr, check_api_across_gpus},
};

void arm_watchdog() {
  std::signal(SIGALRM, [](int) {
    constexpr std::string_view kMessage = "FAILED    the next row did not finish in time\n";
    [[maybe_unused]] const ssize_t written = ::write(STDOUT_FILENO, kMessage.data(), kMessage.size());
    ::_exit(1);
  });
  ::alarm(kWatchdogSeconds);
}

Outcome describe(const vendor::cuda::CudaDevice& device) {
  RW_ASSIGN(const std::string name, device.name());
  RW_ASSIGN(const int major, device.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR));
  RW_ASSIGN(const int minor, device.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
  return fmt::format("{}, sm_{}{}", name, major, minor);
}

Status run_groups(std::span<const Group> groups, Table& table) {
  ::setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 1);  // Ranks played as streams need a hardware queue each.
  ::unsetenv("CUDA_LAUNCH_BLOCKING");
  const Result<vendor::cuda::CudaDriver> driver = vendor::cuda::CudaDriver::load();
  if (!driver.ok()) return skip("no usable GPU, so nothing was checked: {}", driver.status().message());
  RW_ASSIGN(const auto device, vendor::cuda::CudaDevice::open(*driver, 0));
  table.measure("GPU", describe(*device));
  for (const Group& group : groups) {
    if (group.run_jobs != nullptr) {
      group.run_jobs(table);
    } else if (group.run != nullptr) {
      const Result<Gpu> gpu = Gpu::open(*driver, 0);
      gpu.ok() ? group.run(*gpu, table) : table.check(group.name, gpu.status());
    } else {
      table.check(group.name, skip("built without its header"));
    }
  }
  return {};
}

int run(std::span<char*> arguments) {
  if (!arguments.empty() && std::string_view(arguments[0]) == "--worker") return run_worker(arguments.subspan(1));
  if (arguments.size() == 1 && std::string_view(arguments[0]) == "--count") {
    int gpus = 0;
    fmt::print("{}\n", rw_device_count(&gpus) == RW_OK ? gpus : 0);
    return 0;
  }
  if (arguments.size() == 1 && std::string_view(arguments[0]) == "job") {
    arm_watchdog();
    return run_as_launched_rank();
  }

  std::vector<Group> groups;
  for (const std::string_view name : arguments) {
    const auto* found = std::find_if(std::begin(kGroups), std::end(kGroups), [&](auto& g) { return g.name == name; });
    if (found == std::end(kGroups)) {
      fmt::print(stderr, "usage: gpu-check [GROUP...], or under a launcher: gpu-check job\ngroups:");
      for (const Group& group : kGroups) fmt::print(stderr, " {}", group.name);
      fmt::print(stderr, "\n");
      return 2;
    }
    groups.push_back(*found);
  }
  if (groups.empty()) groups.assign(std::begin(kGroups), std::end(kGroups));

  arm_watchdog();
  Table table;
  if (const Status status = run_groups(groups, table); !status.ok()) table.check("GPU", status);
  return table.finish();
}

}  // namespace
}  // namespace rw::gpu

int main(int argc, char** argv) try {
  return rw::gpu::run(std::span(argv, argc).subspan(1));
} catch (const std::exception& error) {
  std::fprintf(stderr, "gpu-check: %s\n", error.what());
  return 2;
}
