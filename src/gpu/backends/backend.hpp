#pragma once

#include <memory>
#include <span>

#include "gpu/backends/kernels.hpp"
#include "gpu/kernels/protocol.hpp"

namespace rw::gpu::backends {

/// A rank's GPU, with the kernels loaded. Whatever holds objects of its context shares it, so it is destroyed last.
struct Context {
  static Result<std::shared_ptr<const Context>> open(const vendor::cuda::CudaDriver& driver, int ordinal);

  std::unique_ptr<vendor::cuda::CudaDevice> device;
  std::optional<Kernels> kernels;
  std::string why_no_kernels;       ///< Set instead, if the driver or the GPU is not one that this build has code for.
  vendor::cuda::CudaStream stream;  ///< For the library's own work.
};

/// What a backend's work on the GPU is doing, as monitor::GpuProgress says it.
struct Progress {
  std::vector<kernels::SeenWait> waits;
  std::uint64_t reached = 0;
  std::vector<monitor::GpuTransfer> begun;
};

/// One way to run calls on device memory. Calls only enqueue, and the caller keeps them in order.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual Status run(const kernels::DeviceCall& collective, CUstream stream) = 0;

  /// Sends and receives that progress together. None is to this rank itself, and none overwrites another's input.
  virtual Status transfer(std::span<const kernels::DeviceCall* const> calls, CUstream stream) = 0;

  /// What has gone wrong on the GPU, or on the way between GPUs. Any thread may call it, and it does not wait.
  virtual Status check() = 0;

  /// Adds its part to `progress`. The same holds for this.
  virtual void read_progress(Progress& progress) = 0;

  /// Whether work that fails holds its stream, which at first it does not. Turning it off lets go of held streams.
  virtual void set_hold(bool holds) = 0;

  /// Makes present and future work fail, and does not wait. Under a hold, says whether any is keeping its stream.
  virtual bool stop() = 0;

  /// Ends present and future work. Any thread may call it.
  virtual void abort() = 0;

  /// Makes the next call number 1, so that the probe's calls do not count. Nothing may be running, and it waits.
  virtual Status restart_count() = 0;
};

/// A copy of device memory that lasts, in the stream's order, as long as this object does.
class StreamCopy {
 public:
  StreamCopy(const vendor::cuda::CudaDevice& device, CUstream stream) : device_(device), stream_(stream) {}
  StreamCopy(const StreamCopy&) = delete;
  StreamCopy& operator=(const StreamCopy&) = delete;
  ~StreamCopy();

  /// One of these, once only. The second leaves the filling to the caller.
  Result<const std::byte*> of(const std::byte* data, std::size_t bytes);
  Result<std::byte*> reserve(std::size_t bytes);

 private:
  const vendor::cuda::CudaDevice& device_;
  CUstream stream_;
  CUdeviceptr copy_ = 0;
};

/// Multiplies the input of a call that has a factor, and makes the products its input. They lie in the output if they
/// can, and otherwise in `spare`, which must last until the call has been enqueued.
Status premultiply(const Kernels& kernels, kernels::DeviceCall& call, StreamCopy& spare, CUstream stream);

}  // namespace rw::gpu::backends
