#include <cstring>

#include "rankwire/devices/vendor_accelerators.hpp"
#include "rankwire/devices/vendor_backend.hpp"
#include "util/thread.hpp"
#include "vendor/cuda/device.hpp"

#ifdef RW_HAVE_CUBLAS
#include "vendor/cuda/cublas.hpp"
#endif

namespace rw::tool::devices {
namespace {

constexpr int kCudaCopies = 4;
constexpr Duration kMaxCudaRelease = std::chrono::seconds(5);

#ifdef RW_HAVE_CUBLAS
Result<Multiply> cublas_multiply(const vendor::cuda::CudaDevice& device, CUstream stream) {
  RW_ASSIGN(const vendor::cuda::Cublas cublas, vendor::cuda::Cublas::load(device.driver().version));
  const vendor::cuda::CudaScope scope = device.enter();
  cublasHandle_t made = nullptr;
  RW_TRY(RW_CUBLAS(cublas, cublasCreate, &made));
  const std::shared_ptr<cublasContext> handle(made, [&device, cublas](cublasHandle_t done) {
    const vendor::cuda::CudaScope while_destroying = device.enter();
    cublas.cublasDestroy(done);
  });
  RW_TRY(RW_CUBLAS(cublas, cublasSetStream, made, stream));
  return Multiply([&device, cublas, handle](int n, const void* a, const void* b, void* product) {
    const vendor::cuda::CudaScope while_multiplying = device.enter();
    const float one = 1;
    const float zero = 0;
    return RW_CUBLAS(cublas, cublasGemmEx, handle.get(), CUBLAS_OP_T, CUBLAS_OP_N, n, n, n, &one, a, CUDA_R_16BF, n, b,
                     CUDA_R_16BF, n, &zero, product, CUDA_R_16BF, n, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
  });
}
#else
Result<Multiply> cublas_multiply(const vendor::cuda::CudaDevice& /*device*/, CUstream /*stream*/) {
  return make_error(RW_ERROR_UNAVAILABLE, "this build was made without cublas_v2.h");
}
#endif

/// A GPU and one stream. Threads that are left behind in the driver share it.
class CudaGpu final : public VendorGpu, public std::enable_shared_from_this<CudaGpu> {
 public:
  static Result<std::shared_ptr<const CudaGpu>> open(int ordinal, Duration timeout) {
    RW_ASSIGN(const vendor::cuda::CudaDriver* driver, vendor::cuda::CudaDriver::shared());
    const auto gpu = std::make_shared<CudaGpu>();
    gpu->timeout_ = timeout;
    RW_ASSIGN(gpu->device_, vendor::cuda::CudaDevice::open(*driver, ordinal));
    RW_ASSIGN(gpu->stream_, gpu->device_->create_stream());
    return {gpu};
  }

  const vendor::cuda::CudaDevice& device() const { return *device_; }
  CUstream cuda_stream() const { return stream_.get(); }

  const char* library_name() const override { return "NCCL"; }
  void* stream() const override { return stream_.get(); }
  Duration timeout() const override { return timeout_; }

  Result<vendor::Nccl> load_library() const override {
    if (process_environment("NCCL_COMM_BLOCKING") == "0")
      return make_error(RW_ERROR_UNAVAILABLE, "NCCL_COMM_BLOCKING is 0, and it is timed as a blocking communicator");
    return vendor::Nccl::load();
  }

  Status on_gpu(const std::function<Status()>& calls) const override {
    const vendor::cuda::CudaScope scope = device_->enter();
    RW_TRY(scope.status());
    return calls();
  }

  Status call_driver(std::string_view purpose, std::function<Status()> work, const Watch& watch) const override {
    Status watched;
    const std::optional<Status> done = call_with_timeout(
        "rw-cuda", Deadline::after(timeout_),
        [self = shared_from_this(), work = std::move(work)] { return self->on_gpu(work); },
        [&] { return watch && !(watched = watch()).ok(); });
    RW_TRY(watched);
    return done.value_or(
        make_error(RW_ERROR_TIMEOUT, "NCCL did not answer in {:g} s while {}", to_seconds(timeout_), purpose));
  }

  void release(std::function<void()> work) const override {
    static_cast<void>(vendor::cuda::call_driver(kMaxCudaRelease, "freeing", [work = std::move(work)](auto&) {
      work();
      return Status();
    }));
  }

  Status wait(const Watch& watch) const override {
    constexpr Duration kTurn = vendor::cuda::CudaDevice::kSpinWhenTiming;
    Duration spin = kTurn;
    for (const Deadline deadline = Deadline::after(timeout_);; spin = {}) {
      Status waited = device_->wait(stream_.get(), deadline.at_most(kTurn), spin);
      if (waited.code() != RW_ERROR_TIMEOUT || deadline.passed()) return waited;
      RW_TRY(watch());
    }
  }

  Result<std::shared_ptr<std::byte>> allocate(std::size_t bytes) const override {
    RW_ASSIGN(vendor::cuda::DeviceMemory memory, device_->allocate(bytes));
    using Owned = std::pair<std::shared_ptr<const CudaGpu>, vendor::cuda::DeviceMemory>;
    const auto owner = std::make_shared<Owned>(shared_from_this(), std::move(memory));
    return std::shared_ptr<std::byte>(owner, vendor::cuda::pointer_to(owner->second));
  }

  Status start_copy(void* to, const void* from, std::size_t bytes) const override {
    return device_->copy(to, from, bytes, stream_.get());
  }

 private:
  Duration timeout_ = {};
  std::unique_ptr<vendor::cuda::CudaDevice> device_;
  vendor::cuda::CudaStream stream_;
};

class CudaAccelerator final : public Accelerator {
 public:
  CudaAccelerator(std::shared_ptr<const CudaGpu> gpu, std::string name, bool is_plain_nccl)
      : gpu_(std::move(gpu)), name_(std::move(name)), is_plain_nccl_(is_plain_nccl) {}

  int ordinal() const override { return device_->ordinal(); }
  const std::string& name() const override { return name_; }
  const char* blas_name() const override { return "cuBLAS"; }

  Status wait() const override { return device_->wait(stream_, deadline(), vendor::cuda::CudaDevice::kSpinWhenTiming); }

  Result<std::shared_ptr<std::byte>> allocate(std::size_t bytes) const override { return gpu_->allocate(bytes); }

  Status copy(void* to, const void* from, std::size_t bytes) const override {
    RW_TRY(device_->copy(to, from, bytes, stream_));
    return wait();
  }

  Result<CopyRates> measure_copies() const override {
    RW_ASSIGN(const vendor::cuda::DeviceMemory memory, device_->allocate(2 * kTimedCopyBytes));
    RW_ASSIGN(const vendor::cuda::PinnedMemory host, device_->allocate_pinned(kTimedCopyBytes));
    std::memset(host.get(), 0x5A, kTimedCopyBytes);
    RW_ASSIGN(const double upload, rate_gbs(vendor::cuda::pointer_to(memory), host.get()));
    RW_ASSIGN(const double within,
              rate_gbs(vendor::cuda::pointer_to(memory) + kTimedCopyBytes, vendor::cuda::pointer_to(memory)));
    return CopyRates{2 * within, upload};
  }

  Result<Multiply> start_blas() const override { return cublas_multiply(*device_, stream_); }

  Result<std::unique_ptr<CollectiveBackend>> make_backend(const Team& team) const override {
    return is_plain_nccl_ ? make_vendor_backend(team, gpu_) : make_library_backend(team, this, stream_);
  }

  std::optional<std::string> own_transport() const override {
    return is_plain_nccl_ ? std::optional<std::string>("nccl") : std::nullopt;
  }

  std::string path_reason(const Team& job) const override {
    if (is_plain_nccl_) return "plain NCCL, as a blocking communicator with its own arithmetic";
    const char* const reason = rw_comm_device_reason(job.handle());
    return reason != nullptr ? reason : "the GPUs have not been started";
  }

  bool has_vendor_communicator(const Team& team) const override {
    const comm::device::DeviceRank* const started = team.handle()->device.started();
    return team.companion() != nullptr || (started != nullptr && started->routes().has_nccl);
  }

 private:
  /// Later than the library's own, which can say who is at fault.
  Deadline deadline() const { return Deadline::after(2 * gpu_->timeout()); }

  Result<double> rate_gbs(void* to, const void* from) const {
    RW_TRY(copy(to, from, kTimedCopyBytes));
    RW_ASSIGN(const vendor::cuda::CudaEvent start, device_->create_event(CU_EVENT_DEFAULT));
    RW_ASSIGN(const vendor::cuda::CudaEvent end, device_->create_event(CU_EVENT_DEFAULT));
    RW_TRY(RW_CUDA(*device_, cuEventRecord, start.get(), stream_));
    for (int i = 0; i < kCudaCopies; ++i) RW_TRY(device_->copy(to, from, kTimedCopyBytes, stream_));
    RW_TRY(RW_CUDA(*device_, cuEventRecord, end.get(), stream_));
    RW_TRY(wait());
    float milliseconds = 0;
    RW_TRY(RW_CUDA(*device_, cuEventElapsedTime, &milliseconds, start.get(), end.get()));
    return kCudaCopies * kTimedCopyBytes / 1e6 / milliseconds;
  }

  std::shared_ptr<const CudaGpu> gpu_;
  const vendor::cuda::CudaDevice* device_ = &gpu_->device();
  CUstream stream_ = gpu_->cuda_stream();
  std::string name_;
  bool is_plain_nccl_;
};

}  // namespace

Result<std::unique_ptr<Accelerator>> open_cuda_accelerator(int ordinal, Duration timeout) {
  RW_ASSIGN(auto gpu, CudaGpu::open(ordinal, timeout));
  RW_ASSIGN(std::string name, gpu->device().name());
  return {std::make_unique<CudaAccelerator>(std::move(gpu), std::move(name), false)};
}

Result<std::unique_ptr<Accelerator>> open_nccl_accelerator(const Team& job, int ordinal, Duration timeout) {
  RW_ASSIGN(auto gpu, CudaGpu::open(ordinal, timeout));
  RW_ASSIGN(std::string name, gpu->device().name());
  RW_TRY(try_vendor_library(job, gpu));
  return {std::make_unique<CudaAccelerator>(std::move(gpu), std::move(name), true)};
}

}  // namespace rw::tool::devices
