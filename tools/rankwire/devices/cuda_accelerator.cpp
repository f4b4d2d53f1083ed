

#include <cstring>

#include "rankwire/devices/vendor_accelerators.hpp"
#include "vendor/cuda/device.hpp"

#ifdef RW_HAVE_CUBLAS
#include "vendor/cuda/cublas.hpp"
#endif

namespace rw::tool::devices {
namespace {

constexpr int kCudaCopies = 4;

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

class CudaAccelerator final : public Accelerator {
 public:
  CudaAccelerator(std::unique_ptr<vendor::cuda::CudaDevice> device, std::string name, vendor::cuda::CudaStream stream,
                  Duration timeout)
      : device_(std::move(device)), name_(std::move(name)), stream_(std::move(stream)), timeout_(timeout) {}

  int ordinal() const override { return device_->ordinal(); }
  const std::string& name() const override { return name_; }
  const char* blas_name() const override { return "cuBLAS"; }

  Status wait() const override {
    return device_->wait(stream_.get(), deadline(), vendor::cuda::CudaDevice::kSpinWhenTiming);
  }

  Result<std::shared_ptr<std::byte>> allocate(std::size_t bytes) const override {
    RW_ASSIGN(vendor::cuda::DeviceMemory memory, device_->allocate(bytes));
    const auto owner = std::make_shared<vendor::cuda::DeviceMemory>(std::move(memory));
    return std::shared_ptr<std::byte>(owner, vendor::cuda::pointer_to(*owner));
  }

  Status copy(void* to, const void* from, std::size_t bytes) const override {
    RW_TRY(device_->copy(to, from, bytes, stream_.get()));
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

  Result<Multiply> start_blas() const override { return cublas_multiply(*device_, stream_.get()); }

  Result<std::unique_ptr<CollectiveBackend>> make_backend(const Team& team) const override {
    return make_library_backend(team, this, stream_.get());
  }

  std::optional<std::string> own_transport() const override { return std::nullopt; }

  std::string path_reason(const Team& job) const override {
    const char* const reason = rw_comm_device_reason(job.handle());
    return reason != nullptr ? reason : "the GPUs have not been started";
  }

  bool has_vendor_communicator(const Team& team) const override {
    const char* const transport = rw_comm_device_transport(team.handle(), (team.rank() + 1) % team.size());
    return transport != nullptr && std::string_view(transport) == "nccl";
  }

 private:
  /// Later than the library's own, which can say who is at fault.
  Deadline deadline() const { return Deadline::after(2 * timeout_); }

  Result<double> rate_gbs(void* to, const void* from) const {
    RW_TRY(copy(to, from, kTimedCopyBytes));
    RW_ASSIGN(const vendor::cuda::CudaEvent start, device_->create_event(CU_EVENT_DEFAULT));
    RW_ASSIGN(const vendor::cuda::CudaEvent end, device_->create_event(CU_EVENT_DEFAULT));
    RW_TRY(RW_CUDA(*device_, cuEventRecord, start.get(), stream_.get()));
    for (int i = 0; i < kCudaCopies; ++i) RW_TRY(device_->copy(to, from, kTimedCopyBytes, stream_.get()));
    RW_TRY(RW_CUDA(*device_, cuEventRecord, end.get(), stream_.get()));
    RW_TRY(wait());
    float milliseconds = 0;
    RW_TRY(RW_CUDA(*device_, cuEventElapsedTime, &milliseconds, start.get(), end.get()));
    return kCudaCopies * kTimedCopyBytes / 1e6 / milliseconds;
  }

  std::unique_ptr<vendor::cuda::CudaDevice> device_;
  std::string name_;
  vendor::cuda::CudaStream stream_;
  Duration timeout_;
};

}  // namespace

Result<std::unique_ptr<Accelerator>> open_cuda_accelerator(int ordinal, Duration timeout) {
  RW_ASSIGN(const vendor::cuda::CudaDriver* driver, vendor::cuda::CudaDriver::shared());
  RW_ASSIGN(auto device, vendor::cuda::CudaDevice::open(*driver, ordinal));
  RW_ASSIGN(std::string name, device->name());
  RW_ASSIGN(vendor::cuda::CudaStream stream, device->create_stream());
  return {std::make_unique<CudaAccelerator>(std::move(device), std::move(name), std::move(stream), timeout)};
}

}  // namespace rw::tool::devices
