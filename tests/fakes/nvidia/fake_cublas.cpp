// A stand-in for libcublas, on the fake driver's streams. It has the one product that the project asks for. With
// FAKE_CUBLAS_DROPS_TERMS set, it leaves out the second half of every sum.
#include <cublas_v2.h>

#include <cstdlib>
#include <numeric>
#include <vector>

#include "fakes/nvidia/fake_cuda/fake_cuda.hpp"
#include "reduce/arithmetic.hpp"

struct cublasContext {
  CUstream stream = nullptr;
};

namespace {

std::vector<float> widen(const void* matrix, int count) {
  std::vector<float> wide(count);
  for (int i = 0; i < count; ++i) wide[i] = rw::reduce::to_float(static_cast<const rw::reduce::Bf16*>(matrix)[i]);
  return wide;
}

}  // namespace

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  CUdevice gpu = 0;
  if (cuCtxGetDevice(&gpu) != CUDA_SUCCESS) return CUBLAS_STATUS_NOT_INITIALIZED;
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

const char* cublasGetStatusName(cublasStatus_t /*status*/) { return "an error of the fake cuBLAS"; }

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t a_form, cublasOperation_t b_form, int m, int n,
                            int k, const void* alpha, const void* a, cudaDataType a_type, int lda, const void* b,
                            cudaDataType b_type, int ldb, const void* beta, void* c, cudaDataType c_type, int ldc,
                            cublasComputeType_t compute, cublasGemmAlgo_t /*algorithm*/) {
  if (a_form != CUBLAS_OP_T || b_form != CUBLAS_OP_N || a_type != CUDA_R_16BF || b_type != CUDA_R_16BF ||
      c_type != CUDA_R_16BF || compute != CUBLAS_COMPUTE_32F || *static_cast<const float*>(alpha) != 1 ||
      *static_cast<const float*>(beta) != 0) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  if (lda < k || ldb < k || ldc < m) return CUBLAS_STATUS_INVALID_VALUE;
  const int terms = std::getenv("FAKE_CUBLAS_DROPS_TERMS") != nullptr ? k / 2 : k;
  const CUresult launched = fake_cuda::enqueue(handle->stream, [=] {
    const std::vector<float> left = widen(a, lda * m);
    const std::vector<float> right = widen(b, ldb * n);
    for (int column = 0; column < n; ++column) {
      for (int row = 0; row < m; ++row) {
        const float sum = std::transform_reduce(&left[row * lda], &left[row * lda] + terms, &right[column * ldb], 0.0F);
        static_cast<rw::reduce::Bf16*>(c)[column * ldc + row] = rw::reduce::to_bf16(sum);
      }
    }
  });
  return launched == CUDA_SUCCESS ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}
