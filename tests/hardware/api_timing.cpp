#include <algorithm>
#include <thread>

#include "hardware/api_rows.hpp"
#include "hardware/gpu.hpp"
#include "vendor/cuda/driver.hpp"
#include "vendor/nccl.hpp"

namespace rw::gpu {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kLatencyCount = 8192 / sizeof(reduce::Bf16);

/// Processes that share a GPU take turns of milliseconds, and then few samples must do.
constexpr int kManySamples = 201;
constexpr int kFewSamples = 3;

Result<double> seconds_per_call(const vendor::cuda::CudaDevice& device, CUstream stream, const Enqueue& enqueue,
                                int calls, int samples) {
  std::vector<double> seconds;
  for (int sample = -2; sample < samples; ++sample) {
    const auto start = Clock::now();
    for (int call = 0; call < calls; ++call) RW_TRY(enqueue());
    RW_TRY(device.wait(stream, Deadline::after(kHostTimeout)));
    if (sample >= 0) seconds.push_back(to_seconds(Clock::now() - start) / calls);
  }
  return median(seconds);
}

Result<Latency> time_latency(const vendor::cuda::CudaDevice& device, CUstream stream, const Enqueue& enqueue,
                             int samples) {
  RW_ASSIGN(const double in_a_run, seconds_per_call(device, stream, enqueue, kRunLength, samples));
  RW_ASSIGN(const double alone, seconds_per_call(device, stream, enqueue, 1, samples));
  return Latency{alone, in_a_run};
}

Enqueue sum_of(const Workbench& bench, std::size_t count) {
  return [&bench, count] {
    std::byte* const in = bench.memory();
    return bench.check(
        rw_all_reduce(bench.comm(), in, in + count * sizeof(reduce::Bf16), count, RW_BF16, RW_SUM, bench.stream()));
  };
}

/// The same on all ranks.
Result<int> choose_samples(const Workbench& bench) {
  RW_ASSIGN(double seconds, seconds_per_call(bench.device(), bench.stream(), sum_of(bench, kLatencyCount), 4, 3));
  RW_TRY(bench.check(rw_all_reduce(bench.comm(), &seconds, &seconds, 1, RW_F64, RW_MAX, nullptr)));
  return seconds > 100e-6 ? kFewSamples : kManySamples;
}

}  // namespace

Result<Latency> time_ours(const Workbench& bench) {
  RW_ASSIGN(const int samples, choose_samples(bench));
  Result<Latency> latency = time_latency(bench.device(), bench.stream(), sum_of(bench, kLatencyCount), samples);
  RW_TRY(bench.finish());
  return latency;
}

Result<double> bus_bandwidth(const Workbench& bench, std::size_t bytes) {
  RW_ASSIGN(const double seconds, seconds_per_call(bench.device(), bench.stream(),
                                                   sum_of(bench, bytes / sizeof(reduce::Bf16)), 2, kFewSamples));
  RW_TRY(bench.finish());
  return 2.0 * (bench.ranks() - 1) / bench.ranks() * static_cast<double>(bytes) / seconds / 1e9;
}

Result<Latency> time_nccl(const Workbench& bench) {
  RW_ASSIGN(const int samples, choose_samples(bench));
  const Result<vendor::Nccl> nccl = vendor::Nccl::load();
  vendor::ncclUniqueId id{};
  std::int32_t is_ready = nccl.ok() && (bench.rank() != 0 || nccl->ncclGetUniqueId(&id) == vendor::ncclSuccess) ? 1 : 0;
  RW_TRY(bench.check(rw_all_reduce(bench.comm(), &is_ready, &is_ready, 1, RW_I32, RW_MIN, nullptr)));
  if (is_ready == 0) return skip("NCCL cannot be loaded on every rank: {}", nccl.status().message());
  RW_TRY(bench.check(rw_broadcast(bench.comm(), &id, &id, sizeof id, RW_U8, 0, nullptr)));

  // A blocking communicator is NCCL at its fastest. It can block for ever, as it does on a ring of four.
  const auto measure = [=, nccl = *nccl, ordinal = bench.device().ordinal(), rank = bench.rank(),
                        ranks = bench.ranks()](const vendor::cuda::CudaDriver& driver) -> Result<Latency> {
    RW_ASSIGN(const auto device, vendor::cuda::CudaDevice::open(driver, ordinal));
    const vendor::cuda::CudaScope scope = device->enter();
    RW_ASSIGN(const vendor::cuda::CudaStream stream, device->create_stream());
    RW_ASSIGN(const vendor::cuda::DeviceMemory memory, device->allocate(2 * kLatencyCount * sizeof(reduce::Bf16)));
    vendor::ncclComm_t created = nullptr;
    RW_TRY(RW_NCCL(nccl, ncclCommInitRank, &created, ranks, id, rank));
    const std::unique_ptr<vendor::ncclComm, decltype(nccl.ncclCommAbort)> comm(created, nccl.ncclCommAbort);
    const Enqueue sum = [&] {
      return RW_NCCL(nccl, ncclAllReduce, vendor::cuda::pointer_to(memory),
                     vendor::cuda::pointer_to<reduce::Bf16>(memory) + kLatencyCount, kLatencyCount,
                     vendor::ncclBfloat16, vendor::ncclSum, comm.get(), stream.get());
    };
    Result<Latency> latency = time_latency(*device, stream.get(), sum, samples);
    std::this_thread::sleep_for(100ms);  // A peer may still be receiving what NCCL's proxy sends for us.
    return latency;
  };
  Result<Latency> latency = vendor::cuda::query_driver<Latency>(15s, "NCCL ran", measure);
  if (!latency.ok()) return skip("NCCL did not run here: {}", latency.status().message());
  return latency;
}

}  // namespace rw::gpu
