// The part of HIP, rocBLAS and RCCL that we use, declared here so that no ROCm is needed to build. It has no struct but
// RCCL's id, because layouts change between releases of ROCm and these values and signatures do not.
#pragma once

#include <cstddef>
#include <cstdint>

// NOLINTBEGIN(performance-enum-size): the libraries take ints
extern "C" {

enum hipError_t : int { hipSuccess = 0, hipErrorNoDevice = 100, hipErrorNotReady = 600 };
enum hipMemcpyKind : int { hipMemcpyDefault = 4 };
inline constexpr unsigned hipStreamNonBlocking = 1;
using hipStream_t = struct ihipStream_t*;

const char* hipGetErrorName(hipError_t error);
hipError_t hipGetDeviceCount(int* count);
hipError_t hipSetDevice(int ordinal);
hipError_t hipDeviceGet(int* device, int ordinal);
hipError_t hipDeviceGetName(char* name, int capacity, int device);
hipError_t hipDeviceGetPCIBusId(char* address, int capacity, int ordinal);
hipError_t hipMalloc(void** memory, std::size_t bytes);
hipError_t hipFree(void* memory);
hipError_t hipHostMalloc(void** memory, std::size_t bytes, unsigned flags);
hipError_t hipHostFree(void* memory);
hipError_t hipMemcpyAsync(void* to, const void* from, std::size_t bytes, hipMemcpyKind kind, hipStream_t stream);
hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned flags);
hipError_t hipStreamDestroy(hipStream_t stream);
hipError_t hipStreamQuery(hipStream_t stream);

enum rocblas_status : int { rocblas_status_success = 0 };
enum rocblas_operation : int { rocblas_operation_none = 111, rocblas_operation_transpose = 112 };
enum rocblas_datatype : int { rocblas_datatype_f32_r = 151, rocblas_datatype_bf16_r = 168 };
enum rocblas_gemm_algo : int { rocblas_gemm_algo_standard = 0 };
using rocblas_handle = struct RocblasHandle*;

const char* rocblas_status_to_string(rocblas_status status);
rocblas_status rocblas_create_handle(rocblas_handle* handle);
rocblas_status rocblas_destroy_handle(rocblas_handle handle);
rocblas_status rocblas_set_stream(rocblas_handle handle, hipStream_t stream);
rocblas_status rocblas_gemm_ex(rocblas_handle handle, rocblas_operation a_form, rocblas_operation b_form, int m, int n,
                               int k, const void* alpha, const void* a, rocblas_datatype a_type, int lda, const void* b,
                               rocblas_datatype b_type, int ldb, const void* beta, const void* c,
                               rocblas_datatype c_type, int ldc, void* d, rocblas_datatype d_type, int ldd,
                               rocblas_datatype compute_type, rocblas_gemm_algo algorithm, std::int32_t solution,
                               std::uint32_t flags);

// RCCL has NCCL's names, so a file that includes this header cannot include nccl.h.
enum RcclResult : int { kRcclSuccess = 0 };
enum RcclOp : int { kRcclSum = 0, kRcclProd = 1, kRcclMax = 2, kRcclMin = 3, kRcclAvg = 4 };
enum RcclType : int {
  kRcclI8 = 0,
  kRcclU8 = 1,
  kRcclI32 = 2,
  kRcclI64 = 4,
  kRcclF16 = 6,
  kRcclF32 = 7,
  kRcclF64 = 8,
  kRcclBf16 = 9
};
struct RcclId {
  char bytes[128];
};
struct RcclComm;

const char* ncclGetErrorString(RcclResult result);
RcclResult ncclGetVersion(int* version);
RcclResult ncclGetUniqueId(RcclId* id);
RcclResult ncclCommInitRank(RcclComm** comm, int ranks, RcclId id, int rank);
RcclResult ncclCommAbort(RcclComm* comm);
RcclResult ncclCommGetAsyncError(RcclComm* comm, RcclResult* state);
RcclResult ncclGroupStart();
RcclResult ncclGroupEnd();
RcclResult ncclSend(const void* in, std::size_t count, RcclType type, int peer, RcclComm* comm, hipStream_t stream);
RcclResult ncclRecv(void* out, std::size_t count, RcclType type, int peer, RcclComm* comm, hipStream_t stream);
RcclResult ncclAllGather(const void* in, void* out, std::size_t count, RcclType type, RcclComm* comm,
                         hipStream_t stream);
RcclResult ncclBroadcast(const void* in, void* out, std::size_t count, RcclType type, int root, RcclComm* comm,
                         hipStream_t stream);
RcclResult ncclAllReduce(const void* in, void* out, std::size_t count, RcclType type, RcclOp op, RcclComm* comm,
                         hipStream_t stream);
RcclResult ncclReduceScatter(const void* in, void* out, std::size_t count, RcclType type, RcclOp op, RcclComm* comm,
                             hipStream_t stream);
RcclResult ncclReduce(const void* in, void* out, std::size_t count, RcclType type, RcclOp op, int root, RcclComm* comm,
                      hipStream_t stream);

}  // extern "C"
// NOLINTEND(performance-enum-size)
