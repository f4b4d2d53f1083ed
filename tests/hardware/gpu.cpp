#include "hardware/gpu.hpp"

#include <algorithm>
#include <cstring>
#include <random>

#include "vendor/cuda/driver.hpp"

RW_EMBED(rw_probes_image, RW_FAT_BINARY);

namespace rw::gpu {

Result<Gpu> Gpu::open(const vendor::cuda::CudaDriver& driver, int ordinal) {
  Gpu gpu;
  RW_ASSIGN(gpu.device_, vendor::cuda::CudaDevice::open(driver, ordinal));
  const vendor::cuda::CudaDevice& device = *gpu.device_;
  RW_ASSIGN(backends::Kernels kernels, backends::Kernels::load(device));
  gpu.kernels_ = std::make_unique<backends::Kernels>(std::move(kernels));
  RW_ASSIGN(gpu.probes_, device.load_module(rw_probes_image));
  RW_ASSIGN(gpu.play_ranks_, device.load_kernel(gpu.probes_, "play_ranks"));
  RW_ASSIGN(gpu.find_clock_tick_, device.load_kernel(gpu.probes_, "find_clock_tick"));
  RW_ASSIGN(gpu.stream_, device.create_stream());
  RW_ASSIGN(gpu.multiprocessors_, device.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
  return gpu;
}

Status Gpu::enqueue_copy(void* to, const void* from, std::size_t bytes) const {
  return RW_CUDA(device(), cuMemcpyAsync, reinterpret_cast<CUdeviceptr>(to), reinterpret_cast<CUdeviceptr>(from), bytes,
                 stream());
}

Status Gpu::upload(std::byte* to, std::span<const std::byte> from) const {
  RW_TRY(enqueue_copy(to, from.data(), from.size()));
  return wait(stream());
}

Result<Bytes> Gpu::download(const std::byte* from, std::size_t bytes) const {
  Bytes copy(bytes);
  RW_TRY(enqueue_copy(copy.data(), from, bytes));
  RW_TRY(wait(stream()));
  return copy;
}

Result<vendor::cuda::DeviceMemory> Gpu::allocate_filled(std::size_t bytes, std::span<const std::byte> pattern) const {
  RW_ASSIGN(vendor::cuda::DeviceMemory memory, device().allocate(bytes));
  RW_TRY(upload(vendor::cuda::pointer_to(memory), pattern.first(std::min(bytes, pattern.size()))));
  for (std::size_t filled = pattern.size(); filled < bytes; filled *= 2) {
    RW_TRY(enqueue_copy(vendor::cuda::pointer_to(memory) + filled, vendor::cuda::pointer_to(memory),
                        std::min(filled, bytes - filled)));
  }
  RW_TRY(wait(stream()));
  return memory;
}

Result<vendor::cuda::CudaGraphExec> Gpu::capture(CUstream stream, const Enqueue& enqueue) const {
  auto graph = device().make_owner<vendor::cuda::CudaGraph>();
  auto runnable = device().make_owner<vendor::cuda::CudaGraphExec>();
  // The strictest mode, in which any call that is unsafe to capture fails.
  RW_TRY(RW_CUDA(device(), cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  const Status enqueued = enqueue();
  RW_TRY(RW_CUDA(device(), cuStreamEndCapture, stream, graph.put()));
  RW_TRY(enqueued);
  RW_TRY(RW_CUDA(device(), cuGraphInstantiate, runnable.put(), graph.get(), 0));
  return runnable;
}

Result<double> Gpu::seconds_of(const Enqueue& enqueue) const {
  constexpr int kWarmUps = 2;
  constexpr int kBatches = 9;
  constexpr int kBatchSize = 5;
  auto start = device().make_owner<vendor::cuda::CudaEvent>();
  auto end = device().make_owner<vendor::cuda::CudaEvent>();
  RW_TRY(RW_CUDA(device(), cuEventCreate, start.put(), CU_EVENT_DEFAULT));
  RW_TRY(RW_CUDA(device(), cuEventCreate, end.put(), CU_EVENT_DEFAULT));

  std::vector<double> seconds;
  for (int batch = -kWarmUps; batch < kBatches; ++batch) {
    RW_TRY(enqueue());  // Keeps the GPU busy while the host enqueues the rest.
    RW_TRY(RW_CUDA(device(), cuEventRecord, start.get(), stream()));
    for (int i = 0; i < kBatchSize; ++i) RW_TRY(enqueue());
    RW_TRY(RW_CUDA(device(), cuEventRecord, end.get(), stream()));
    RW_TRY(wait(stream()));
    float milliseconds = 0;
    RW_TRY(RW_CUDA(device(), cuEventElapsedTime, &milliseconds, start.get(), end.get()));
    if (batch >= 0) seconds.push_back(milliseconds * 1e-3 / kBatchSize);
  }
  return median(seconds);
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

Bytes ordinary_values(rw_dtype type, std::size_t bytes) {
  std::mt19937_64 random(bytes);
  Bytes values(bytes);
  reduce::visit_type(type, [&]<class T>(T value) {
    for (std::size_t at = 0; at + sizeof value <= bytes; at += sizeof value) {
      if constexpr (std::is_integral_v<T>) {
        value = static_cast<T>(random());
      } else {
        value = reduce::Arithmetic<T, RW_SUM>::finish(std::uniform_real_distribution(-1.0F, 1.0F)(random), 1);
      }
      std::memcpy(&values[at], &value, sizeof value);
    }
  });
  return values;
}

}  // namespace rw::gpu
