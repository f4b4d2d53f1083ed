// Behaviour of the driver that the design depends on, and that NVIDIA's documents leave open.
#include <cstring>

#include "hardware/checks.hpp"
#include "hardware/played_ranks.hpp"

namespace rw::gpu {
namespace {

std::string answer(const Status& status) { return status.ok() ? "succeeds" : status.message(); }

Outcome clock_tick(const Gpu& gpu) {
  RW_ASSIGN(const vendor::cuda::DeviceMemory memory, gpu.device().allocate(sizeof(std::uint64_t)));
  CUdeviceptr address = memory.get();
  void* arguments[] = {&address};
  RW_TRY(RW_CUDA(gpu.device(), cuLaunchKernel, gpu.find_clock_tick(), 1, 1, 1, 1, 1, 1, 0, gpu.stream(), arguments,
                 nullptr));
  RW_ASSIGN(const Bytes bytes, gpu.download(vendor::cuda::pointer_to(memory), sizeof(std::uint64_t)));
  std::uint64_t tick_ns = 0;
  std::memcpy(&tick_ns, bytes.data(), sizeof tick_ns);
  return require(tick_ns > 0, fmt::format("%globaltimer advances in steps of {} ns", tick_ns));
}

/// Rank 1 loads its kernels only once rank 0 is waiting for it.
Outcome late_load(const Gpu& gpu) {
  RW_ASSIGN(PlayedRanks played, PlayedRanks::create(gpu, {2, sizeof(float), {}, std::chrono::seconds(2)}));
  RW_TRY(played.stage(Trial(RW_F32, RW_SUM, 1, 2, 1), kernels::DeviceAlgorithm::kOneShot));
  const kernels::AllReduceArgs call = kernels::make_all_reduce(played[1].rank.device_comm(), *played[1].request);
  RW_TRY(played.launch(0));
  const auto start = Clock::now();
  RW_ASSIGN(const backends::Kernels late, backends::Kernels::load(gpu.device()));
  const double seconds = to_seconds(Clock::now() - start);
  RW_TRY(late.launch(call, played[1].stream.get()));
  RW_TRY(played.drain());
  return fmt::format("loading took {:.3f} s, and the waiting rank {}", seconds,
                     played[0].rank.check().ok() ? "finished" : "reached its deadline");
}

Outcome open_own_handle(const Gpu& gpu) {
  RW_ASSIGN(const vendor::cuda::DeviceMemory memory, gpu.device().allocate(std::size_t{2} << 20));
  CUipcMemHandle handle{};
  RW_TRY(RW_CUDA(gpu.device(), cuIpcGetMemHandle, &handle, memory.get()));
  return answer(gpu.device().import_memory(handle).status());
}

Outcome export_pool_memory(const Gpu& gpu) {
  RW_ASSIGN(const int has_pools, gpu.device().attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED));
  if (has_pools == 0) return skip("this GPU has no memory pools");
  auto memory = gpu.device().make_owner<vendor::cuda::DeviceMemory>();
  RW_TRY(RW_CUDA(gpu.device(), cuMemAllocAsync, memory.put(), std::size_t{2} << 20, gpu.stream()));
  RW_TRY(gpu.wait(gpu.stream()));
  CUipcMemHandle handle{};
  return answer(RW_CUDA(gpu.device(), cuIpcGetMemHandle, &handle, memory.get()));
}

}  // namespace

void check_driver(const Gpu& gpu, Table& table) {
  table.check("kernel clock", clock_tick(gpu));
  table.measure("loading kernels while a rank waits", late_load(gpu));
  table.measure("opening one's own IPC handle", open_own_handle(gpu));
  table.measure("exporting pool memory by IPC", export_pool_memory(gpu));
}

}  // namespace rw::gpu
