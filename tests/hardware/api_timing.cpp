#include <algorithm>
#include <thread>

#include "hardware/api_rows.hpp"
#include "hardware/gpu.hpp"
#include "vendor/cuda/driver.hpp"
#include "vendor/nccl.hpp"

namespace rw::gpu {
namespace {

using namespace std::chrono_literals;

Result<double> seconds_per_call(const vendor::cuda::CudaDevice& device, CUstream stream, const Enqueue& enqueue,
                                int calls, int samples) {
  std::vector<double> seconds;
  for (int sample = -2; sample < samples; ++sample) {
    const auto start = Clock::now();
    for (int call = 0; call < calls; ++call) RW_TRY(enqueue());
    RW_TRY(device.wait(stream, Deadline::after(kHostTimeout), /*spin=*/kHostTimeout));
    if (sample >= 0) seconds.push_back(to_seconds(Clock::now() - start) / calls);
  }
  return median(seconds);
}

Result<Latency> time_latency(const vendor::cuda::CudaDevice& device, CUstream stream, const Enqueue& enqueue,
                             TimedCall call, int samples) {
  RW_ASSIGN(const double in_a_run, seconds_per_call(device, stream, enqueue, call.run_length(), samples));
  RW_ASSIGN(const double alone, seconds_per_call(device, stream, enqueue, 1, samples));
  return Latency{alone, in_a_run};
}

Enqueue ours(const Workbench& bench, TimedCall call) {
  return [&bench, call] {
    std::byte* const in = bench.memory();
    return bench.check(
        call.gathers
            ? rw_all_gather(bench.comm(), in, in + call.bytes, call.bytes / bench.ranks(), RW_U8, bench.stream())
            : rw_all_reduce(bench.comm(), in, in + call.bytes, call.bytes / 2, RW_BF16, RW_SUM, bench.stream()));
  };
}

/// As many as half a second allows, since processes that share a GPU take turns of milliseconds. The same on all ranks.
Result<int> choose_samples(const Workbench& bench, TimedCall call) {
  RW_ASSIGN(double seconds, seconds_per_call(bench.device(), bench.stream(), ours(bench, call), 2, 3));
  RW_TRY(bench.check(rw_all_reduce(bench.comm(), &seconds, &seconds, 1, RW_F64, RW_MAX, nullptr)));
  return static_cast<int>(std::clamp(0.5 / (seconds * call.run_length()), 3.0, 201.0));
}

}  // namespace

Result<Latency> time_ours(const Workbench& bench, TimedCall call) {
  RW_ASSIGN(const int samples, choose_samples(bench, call));
  Result<Latency> latency = time_latency(bench.device(), bench.stream(), ours(bench, call), call, samples);
  RW_TRY(bench.finish());
  return latency;
}

Result<Latency> time_nccl(const Workbench& bench, TimedCall call) {
  RW_ASSIGN(const int samples, choose_samples(bench, call));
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
    RW_ASSIGN(const vendor::cuda::DeviceMemory memory, device->allocate(2 * call.bytes));
    vendor::ncclComm_t created = nullptr;
    RW_TRY(RW_NCCL(nccl, ncclCommInitRank, &created, ranks, id, rank));
    const std::unique_ptr<vendor::ncclComm, decltype(nccl.ncclCommAbort)> comm(created, nccl.ncclCommAbort);
    std::byte* const in = vendor::cuda::pointer_to(memory);
    const Enqueue theirs = [&] {
      return call.gathers ? RW_NCCL(nccl, ncclAllGather, in, in + call.bytes, call.bytes / ranks, vendor::ncclUint8,
                                    comm.get(), stream.get())
                          : RW_NCCL(nccl, ncclAllReduce, in, in + call.bytes, call.bytes / 2, vendor::ncclBfloat16,
                                    vendor::ncclSum, comm.get(), stream.get());
    };
    Result<Latency> latency = time_latency(*device, stream.get(), theirs, call, samples);
    std::this_thread::sleep_for(100ms);  // A peer may still be receiving what NCCL's proxy sends for us.
    return latency;
  };
  Result<Latency> latency = vendor::cuda::query_driver<Latency>(15s, "NCCL ran", measure);
  if (!latency.ok()) return skip("NCCL did not run here: {}", latency.status().message());
  return latency;
}

}  // namespace rw::gpu
