// It has the one product that the project asks for.
#include <algorithm>
#include <numeric>
#include <vector>

#include "fakes/amd/fake_rocm.hpp"
#include "reduce/arithmetic.hpp"

struct RocblasHandle {
  hipStream_t stream = nullptr;
};

namespace {

constexpr auto kRefused = static_cast<rocblas_status>(2);

std::vector<float> read_square(const void* matrix, std::size_t n) {
  const auto* const entries = reinterpret_cast<const rw::reduce::Bf16*>(fake_rocm::behind(matrix));
  std::vector<float> values(n * n);
  std::transform(entries, entries + n * n, values.begin(),
                 [](rw::reduce::Bf16 entry) { return rw::reduce::to_float(entry); });
  return values;
}

}  // namespace

const char* rocblas_status_to_string(rocblas_status /*status*/) { return "rocblas_status_not_implemented"; }

rocblas_status rocblas_create_handle(rocblas_handle* handle) {
  if (fake_rocm::current_gpu() < 0) return kRefused;
  *handle = new RocblasHandle;
  return rocblas_status_success;
}

rocblas_status rocblas_destroy_handle(rocblas_handle handle) {
  delete handle;
  return rocblas_status_success;
}

rocblas_status rocblas_set_stream(rocblas_handle handle, hipStream_t stream) {
  handle->stream = stream;
  return rocblas_status_success;
}

rocblas_status rocblas_gemm_ex(rocblas_handle handle, rocblas_operation a_form, rocblas_operation b_form, int m, int n,
                               int k, const void* alpha, const void* a, rocblas_datatype a_type, int lda, const void* b,
                               rocblas_datatype b_type, int ldb, const void* beta, const void* c,
                               rocblas_datatype c_type, int ldc, void* d, rocblas_datatype d_type, int ldd,
                               rocblas_datatype compute_type, rocblas_gemm_algo /*algorithm*/,
                               std::int32_t /*solution*/, std::uint32_t /*flags*/) {
  const auto all_are = [](auto wanted, auto... values) { return ((values == wanted) && ...); };
  const bool is_known = a_form == rocblas_operation_transpose && b_form == rocblas_operation_none && c == d &&
                        all_are(n, m, k, lda, ldb, ldc, ldd) && compute_type == rocblas_datatype_f32_r &&
                        all_are(rocblas_datatype_bf16_r, a_type, b_type, c_type, d_type) &&
                        *static_cast<const float*>(alpha) == 1 && *static_cast<const float*>(beta) == 0;
  if (!is_known || fake_rocm::current_gpu() != fake_rocm::gpu_of(handle->stream)) return kRefused;
  fake_rocm::enqueue(handle->stream, [=] {
    const int terms = fake_rocm::has_fault("gemm-drops-terms") ? n / 2 : n;
    const std::vector<float> left = read_square(a, n);
    const std::vector<float> right = read_square(b, n);
    auto* const product = reinterpret_cast<rw::reduce::Bf16*>(fake_rocm::behind(d));
    for (int entry = 0; entry < n * n; ++entry) {
      const float* const row = &left[entry % n * n];
      product[entry] = rw::reduce::to_bf16(std::transform_reduce(row, row + terms, &right[entry / n * n], 0.0F));
    }
  });
  return rocblas_status_success;
}
