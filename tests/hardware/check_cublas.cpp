// A bf16 matrix product through the run-time table: right, and how fast.
#include <cmath>
#include <cstring>

#include "hardware/checks.hpp"
#include "rankwire/devices/accelerator.hpp"
#include "vendor/cuda/cublas.hpp"

namespace rw::gpu {
namespace {

constexpr int kSide = 8192;
constexpr std::size_t kMatrixBytes = sizeof(reduce::Bf16) * kSide * kSide;

double element(const Bytes& matrix, std::size_t column, std::size_t row) {
  reduce::Bf16 value{};
  std::memcpy(&value, &matrix[(column * kSide + row) * sizeof value], sizeof value);
  return reduce::to_float(value);
}

/// The relative error of a sample of C against the transpose of A times B, all stored by columns.
double sampled_error(const Bytes& a, const Bytes& b, const Bytes& c) {
  double error = 0;
  double size = 0;
  for (std::size_t row = 0; row < kSide; row += 31) {
    const std::size_t column = (row * 17 + 5) % kSide;
    double exact = 0;
    for (std::size_t k = 0; k < kSide; ++k) exact += element(a, row, k) * element(b, column, k);
    error += std::pow(element(c, column, row) - exact, 2);
    size += exact * exact;
  }
  return std::sqrt(error / size);
}

/// Preflight's product, by the host's clock as preflight times it, against the same product by the GPU's clock. They
/// take turns, so that both meet the same clocks and temperature.
Outcome compare_with_preflight(const Gpu& gpu, const Enqueue& product) {
  constexpr int kTurns = 41;
  constexpr double kTarget = 0.97;
  RW_ASSIGN(const auto accelerator, tool::devices::open_accelerator(gpu.device().ordinal(), kHostTimeout));
  RW_ASSIGN(const auto workload, accelerator->make_gemm(kSide));
  RW_ASSIGN(const vendor::cuda::CudaEvent start, gpu.device().create_event(CU_EVENT_DEFAULT));
  RW_ASSIGN(const vendor::cuda::CudaEvent end, gpu.device().create_event(CU_EVENT_DEFAULT));
  workload->prepare(1);
  std::vector<double> shares;
  for (int turn = 0; turn < kTurns; ++turn) {
    RW_TRY(RW_CUDA(gpu.device(), cuEventRecord, start.get(), gpu.stream()));
    RW_TRY(product());
    RW_TRY(RW_CUDA(gpu.device(), cuEventRecord, end.get(), gpu.stream()));
    RW_TRY(gpu.wait(gpu.stream()));
    float milliseconds = 0;
    RW_TRY(RW_CUDA(gpu.device(), cuEventElapsedTime, &milliseconds, start.get(), end.get()));
    const Clock::time_point began = Clock::now();
    RW_TRY(workload->call());
    shares.push_back(milliseconds * 1e-3 / to_seconds(Clock::now() - began));
  }
  const std::uint64_t wrong = workload->count_wrong();
  return require(median(shares) >= kTarget && wrong == 0,
                 fmt::format("{:.1f}% of the rate of cuBLAS called directly (target {:.0f}%); {} sampled entries wrong",
                             100 * median(shares), 100 * kTarget, wrong));
}

Outcome multiply(const Gpu& gpu, Table& table) {
  RW_ASSIGN(const vendor::cuda::Cublas cublas, vendor::cuda::Cublas::load());
  const vendor::cuda::CudaScope scope = gpu.device().enter();
  RW_TRY(scope.status());
  cublasHandle_t created = nullptr;
  RW_TRY(RW_CUBLAS(cublas, cublasCreate, &created));
  const std::unique_ptr<cublasContext, decltype(cublas.cublasDestroy)> handle(created, cublas.cublasDestroy);
  RW_TRY(RW_CUBLAS(cublas, cublasSetStream, handle.get(), gpu.stream()));

  const Bytes host_a = ordinary_values(RW_BF16, kMatrixBytes);
  const Bytes host_b =
      ordinary_values(RW_BF16, kMatrixBytes + sizeof(reduce::Bf16));  // Another size gives other values.
  RW_ASSIGN(const vendor::cuda::DeviceMemory a, gpu.allocate_filled(kMatrixBytes, host_a));
  RW_ASSIGN(const vendor::cuda::DeviceMemory b, gpu.allocate_filled(kMatrixBytes, host_b));
  RW_ASSIGN(const vendor::cuda::DeviceMemory c, gpu.device().allocate(kMatrixBytes));
  const float alpha = 1;
  const float beta = 0;
  const Enqueue product = [&] {
    return RW_CUBLAS(cublas, cublasGemmEx, handle.get(), CUBLAS_OP_T, CUBLAS_OP_N, kSide, kSide, kSide, &alpha,
                     vendor::cuda::pointer_to(a), CUDA_R_16BF, kSide, vendor::cuda::pointer_to(b), CUDA_R_16BF, kSide,
                     &beta, vendor::cuda::pointer_to(c), CUDA_R_16BF, kSide, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
  };
  RW_ASSIGN(const double seconds, gpu.seconds_of(product));
  RW_ASSIGN(const Bytes host_c, gpu.download(vendor::cuda::pointer_to(c), kMatrixBytes));
  table.check("cuBLAS: preflight's product", compare_with_preflight(gpu, product));

  // Rounding the result to bf16 costs up to 2^-8.
  const double error = sampled_error(host_a, host_b, host_c);
  return require(error < 0x1p-8, fmt::format("{:.0f} TFLOP/s at {} cubed on random data; relative error {:.1e}",
                                             2 * std::pow(kSide, 3) / seconds / 1e12, kSide, error));
}

}  // namespace

void check_cublas(const Gpu& gpu, Table& table) { table.check("cuBLAS: bf16 product", multiply(gpu, table)); }

}  // namespace rw::gpu
