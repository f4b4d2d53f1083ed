// The part of HIP and rocBLAS that we use, declared here so that no ROCm is needed to build. It has no struct, because
// layouts change between releases of ROCm and these values and signatures do not.
#pragma once

#include <cstddef>
#include <cstdint>

// NOLINTBEGIN(performance-enum-size): the libraries take ints
enum hipError_t : int { hipSuccess = 0, hipErrorNoDevice = 100, hipErrorNotReady = 600 };
enum hipMemcpyKind : int { hipMemcpyDefault = 4 };
inline constexpr unsigned hipStreamNonBlocking = 1;
using hipStream_t = struct ihipStream_t*;

enum rocblas_status : int { rocblas_status_success = 0 };
enum rocblas_operation : int { rocblas_operation_none = 111, rocblas_operation_transpose = 112 };
enum rocblas_datatype : int { rocblas_datatype_f32_r = 151, rocblas_datatype_bf16_r = 168 };
enum rocblas_gemm_algo : int { rocblas_gemm_algo_standard = 0 };
using rocblas_handle = struct RocblasHandle*;
// NOLINTEND(performance-enum-size)

// X(result, name, parameters...)
#define RW_HIP_FUNCTIONS(X)                                                                                            \
  X(const char*, hipGetErrorName, hipError_t error)                                                                    \
  X(hipError_t, hipGetDeviceCount, int* count)                                                                         \
  X(hipError_t, hipSetDevice, int ordinal)                                                                             \
  X(hipError_t, hipDeviceGet, int* device, int ordinal)                                                                \
  X(hipError_t, hipDeviceGetName, char* name, int capacity, int device)                                                \
  X(hipError_t, hipDeviceGetPCIBusId, char* address, int capacity, int ordinal)                                        \
  X(hipError_t, hipMalloc, void** memory, std::size_t bytes)                                                           \
  X(hipError_t, hipFree, void* memory)                                                                                 \
  X(hipError_t, hipHostMalloc, void** memory, std::size_t bytes, unsigned flags)                                       \
  X(hipError_t, hipHostFree, void* memory)                                                                             \
  X(hipError_t, hipMemcpyAsync, void* to, const void* from, std::size_t bytes, hipMemcpyKind kind, hipStream_t stream) \
  X(hipError_t, hipStreamCreateWithFlags, hipStream_t* stream, unsigned flags)                                         \
  X(hipError_t, hipStreamDestroy, hipStream_t stream)                                                                  \
  X(hipError_t, hipStreamQuery, hipStream_t stream)

#define RW_ROCBLAS_FUNCTIONS(X)                                                                                        \
  X(const char*, rocblas_status_to_string, rocblas_status status)                                                      \
  X(rocblas_status, rocblas_create_handle, rocblas_handle* handle)                                                     \
  X(rocblas_status, rocblas_destroy_handle, rocblas_handle handle)                                                     \
  X(rocblas_status, rocblas_set_stream, rocblas_handle handle, hipStream_t stream)                                     \
  X(rocblas_status, rocblas_gemm_ex, rocblas_handle handle, rocblas_operation a_form, rocblas_operation b_form, int m, \
    int n, int k, const void* alpha, const void* a, rocblas_datatype a_type, int lda, const void* b,                   \
    rocblas_datatype b_type, int ldb, const void* beta, const void* c, rocblas_datatype c_type, int ldc, void* d,      \
    rocblas_datatype d_type, int ldd, rocblas_datatype compute_type, rocblas_gemm_algo algorithm,                      \
    std::int32_t solution, std::uint32_t flags)
