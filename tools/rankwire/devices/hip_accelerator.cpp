#include <cstring>

#include "rankwire/amd/hip_device.hpp"
#include "rankwire/devices/vendor_accelerators.hpp"
#include "rankwire/devices/vendor_backend.hpp"

namespace rw::tool::devices {
namespace {

/// The host's clock times them, so there are enough to hide the cost of starting and of waiting.
constexpr int kHipCopies = 8;

Result<Multiply> rocblas_multiply(const std::shared_ptr<const amd::HipDevice>& device) {
  RW_ASSIGN(const amd::Rocblas rocblas, amd::Rocblas::load());
  const auto made = std::make_shared<rocblas_handle>();
  RW_TRY(device->call_driver("starting rocBLAS", [rocblas, made, stream = device->stream()]() -> Status {
    RW_TRY(RW_AMD(rocblas, rocblas_create_handle, made.get()));
    return RW_AMD(rocblas, rocblas_set_stream, *made, stream);
  }));
  const std::shared_ptr<RocblasHandle> handle(*made, [device, rocblas](rocblas_handle done) {
    device->release([rocblas, done] { rocblas.rocblas_destroy_handle(done); });
  });

  return Multiply([=, is_first = true](int n, const void* a, const void* b, void* product) mutable -> Status {
    const auto enqueue = [=] {
      const float one = 1;
      const float zero = 0;
      constexpr rocblas_datatype kBf16 = rocblas_datatype_bf16_r;
      return RW_AMD(rocblas, rocblas_gemm_ex, handle.get(), rocblas_operation_transpose, rocblas_operation_none, n, n,
                    n, &one, a, kBf16, n, b, kBf16, n, &zero, product, kBf16, n, product, kBf16, n,
                    rocblas_datatype_f32_r, rocblas_gemm_algo_standard, 0, 0);
    };
    if (std::exchange(is_first, false)) return device->call_driver("rocBLAS loaded its kernels", enqueue);
    RW_TRY(device->enter());
    return enqueue();
  });
}

class HipGpu final : public VendorGpu {
 public:
  explicit HipGpu(std::shared_ptr<const amd::HipDevice> device) : device_(std::move(device)) {}

  const char* library_name() const override { return "RCCL"; }
  Result<vendor::Nccl> load_library() const override { return amd::load_rccl(); }
  void* stream() const override { return device_->stream(); }
  Duration timeout() const override { return device_->timeout(); }

  Status on_gpu(const std::function<Status()>& calls) const override {
    RW_TRY(device_->enter());
    return calls();
  }

  Status call_driver(std::string_view purpose, std::function<Status()> work, const Watch& watch) const override {
    return device_->call_driver(purpose, std::move(work), watch);
  }

  void release(std::function<void()> work) const override { device_->release(std::move(work)); }
  Status wait(const Watch& watch) const override { return device_->wait(watch); }
  Result<std::shared_ptr<std::byte>> allocate(std::size_t bytes) const override { return device_->allocate(bytes); }

  Status start_copy(void* to, const void* from, std::size_t bytes) const override {
    return device_->start_copy(to, from, bytes);
  }

 private:
  std::shared_ptr<const amd::HipDevice> device_;
};

class HipAccelerator final : public Accelerator {
 public:
  HipAccelerator(std::shared_ptr<const amd::HipDevice> device, std::string why_not_rccl)
      : device_(std::move(device)), why_not_rccl_(std::move(why_not_rccl)) {}

  int ordinal() const override { return device_->ordinal(); }
  const std::string& name() const override { return device_->name(); }
  const char* blas_name() const override { return "rocBLAS"; }
  Status wait() const override { return device_->wait(); }
  Result<std::shared_ptr<std::byte>> allocate(std::size_t bytes) const override { return device_->allocate(bytes); }
  Status copy(void* to, const void* from, std::size_t bytes) const override { return device_->copy(to, from, bytes); }

  Result<CopyRates> measure_copies() const override {
    RW_ASSIGN(const auto memory, device_->allocate(2 * kTimedCopyBytes));
    RW_ASSIGN(const auto host, device_->allocate_pinned(kTimedCopyBytes));
    std::memset(host.get(), 0x5A, kTimedCopyBytes);
    RW_ASSIGN(const double upload, rate_gbs(memory.get(), host.get()));
    RW_ASSIGN(const double within, rate_gbs(memory.get() + kTimedCopyBytes, memory.get()));

    std::memset(host.get(), 0, kTimedCopyBytes);
    RW_TRY(copy(host.get(), memory.get() + kTimedCopyBytes, kTimedCopyBytes));
    if (*host != std::byte{0x5A} || std::memcmp(host.get(), host.get() + 1, kTimedCopyBytes - 1) != 0) {
      return make_error(RW_ERROR_SYSTEM, "bytes that were copied to GPU {} and back came back changed", ordinal());
    }
    return CopyRates{2 * within, upload};
  }

  Result<Multiply> start_blas() const override { return rocblas_multiply(device_); }

  Result<std::unique_ptr<CollectiveBackend>> make_backend(const Team& team) const override {
    return why_not_rccl_.empty() ? make_vendor_backend(team, for_rccl_) : make_staged_backend(team, *this);
  }

  std::optional<std::string> own_transport() const override { return why_not_rccl_.empty() ? "rccl" : "staged"; }

  std::string path_reason(const Team& /*job*/) const override {
    if (!why_not_rccl_.empty()) return "staged through host memory; not RCCL, because " + why_not_rccl_;
    const Result<vendor::Nccl> rccl = amd::load_rccl();
    return rccl.ok() ? fmt::format("RCCL {}, with its own arithmetic", amd::show_version(*rccl))
                     : rccl.status().message();
  }

  bool has_vendor_communicator(const Team& team) const override { return team.companion() != nullptr; }

 private:
  Result<double> rate_gbs(void* to, const void* from) const {
    RW_TRY(copy(to, from, kTimedCopyBytes));
    const Clock::time_point start = Clock::now();
    for (int i = 0; i < kHipCopies; ++i) RW_TRY(device_->start_copy(to, from, kTimedCopyBytes));
    RW_TRY(wait());
    return kHipCopies * kTimedCopyBytes / 1e9 / to_seconds(Clock::now() - start);
  }

  std::shared_ptr<const amd::HipDevice> device_;
  std::string why_not_rccl_;
  std::shared_ptr<const VendorGpu> for_rccl_ = std::make_shared<HipGpu>(device_);
};

}  // namespace

std::unique_ptr<Accelerator> make_hip_accelerator(std::shared_ptr<const amd::HipDevice> device,
                                                  std::string why_not_rccl) {
  return std::make_unique<HipAccelerator>(std::move(device), std::move(why_not_rccl));
}

}  // namespace rw::tool::devices
