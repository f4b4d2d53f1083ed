#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "gpu/backends/kernels.hpp"
#include "hardware/operands.hpp"

namespace rw::gpu {

/// How long the host waits for the GPU. It outlasts every kernel's own deadline.
inline constexpr std::chrono::seconds kHostTimeout{30};

/// Puts work on a stream.
using Enqueue = std::function<Status()>;

/// One GPU with every kernel loaded, and a stream for copies and timing.
class Gpu {
 public:
  static Result<Gpu> open(const vendor::cuda::CudaDriver& driver, int ordinal);

  const vendor::cuda::CudaDevice& device() const { return *device_; }
  const backends::Kernels& kernels() const { return *kernels_; }
  CUstream stream() const { return stream_.get(); }
  int multiprocessors() const { return multiprocessors_; }
  CUfunction play_ranks() const { return play_ranks_; }
  CUfunction find_clock_tick() const { return find_clock_tick_; }

  Status wait(CUstream stream) const { return device_->wait(stream, Deadline::after(kHostTimeout)); }

  Status enqueue_copy(void* to, const void* from, std::size_t bytes) const;
  /// These return when the bytes have arrived.
  Status upload(std::byte* to, std::span<const std::byte> from) const;
  Result<Bytes> download(const std::byte* from, std::size_t bytes) const;

  /// `bytes` of device memory, holding `pattern` over and over.
  Result<vendor::cuda::DeviceMemory> allocate_filled(std::size_t bytes, std::span<const std::byte> pattern) const;

  /// Records what `enqueue` puts on `stream`, instead of running it.
  Result<vendor::cuda::CudaGraphExec> capture(CUstream stream, const Enqueue& enqueue) const;

  /// The time of what `enqueue` puts on stream(), by the GPU's clock: the median of several batches, after a warm-up.
  Result<double> seconds_of(const Enqueue& enqueue) const;

 private:
  Gpu() = default;

  std::unique_ptr<vendor::cuda::CudaDevice> device_;
  std::unique_ptr<backends::Kernels> kernels_;
  vendor::cuda::CudaModule probes_;
  vendor::cuda::CudaStream stream_;
  CUfunction play_ranks_ = nullptr;
  CUfunction find_clock_tick_ = nullptr;
  int multiprocessors_ = 0;
};

double median(std::vector<double> values);

/// Random numbers between -1 and 1, or random bits for integers. Zeros would flatter a GPU, which then draws less
/// power.
Bytes ordinary_values(rw_dtype type, std::size_t bytes);

}  // namespace rw::gpu
