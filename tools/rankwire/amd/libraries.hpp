// Function tables for AMD's libraries. Each load() gives RW_ERROR_UNAVAILABLE, with the reason, if one is missing.
#pragma once

#include "rankwire/amd/abi.hpp"
#include "vendor/function_table.hpp"

#define RW_HIP_FUNCTIONS(X)   \
  X(hipDeviceGet)             \
  X(hipDeviceGetName)         \
  X(hipDeviceGetPCIBusId)     \
  X(hipFree)                  \
  X(hipGetDeviceCount)        \
  X(hipGetErrorName)          \
  X(hipHostFree)              \
  X(hipHostMalloc)            \
  X(hipMalloc)                \
  X(hipMemcpyAsync)           \
  X(hipSetDevice)             \
  X(hipStreamCreateWithFlags) \
  X(hipStreamDestroy)         \
  X(hipStreamQuery)

#define RW_ROCBLAS_FUNCTIONS(X) \
  X(rocblas_create_handle)      \
  X(rocblas_destroy_handle)     \
  X(rocblas_gemm_ex)            \
  X(rocblas_set_stream)         \
  X(rocblas_status_to_string)

#define RW_RCCL_FUNCTIONS(X) \
  X(ncclAllGather)           \
  X(ncclAllReduce)           \
  X(ncclBroadcast)           \
  X(ncclCommAbort)           \
  X(ncclCommGetAsyncError)   \
  X(ncclCommInitRank)        \
  X(ncclGetErrorString)      \
  X(ncclGetUniqueId)         \
  X(ncclGetVersion)          \
  X(ncclGroupEnd)            \
  X(ncclGroupStart)          \
  X(ncclRecv)                \
  X(ncclReduce)              \
  X(ncclReduceScatter)       \
  X(ncclSend)

/// Calls a function of one of these tables, and gives a Status.
#define RW_AMD(table, function, ...) (table).check(#function, (table).function(__VA_ARGS__))

namespace rw::tool::amd {

struct Hip {
  static Result<Hip> load();
  Status check(const char* function, hipError_t result) const;

  RW_HIP_FUNCTIONS(RW_TABLE_MEMBER)
};

struct Rocblas {
  static Result<Rocblas> load();
  Status check(const char* function, rocblas_status result) const;

  RW_ROCBLAS_FUNCTIONS(RW_TABLE_MEMBER)
};

struct Rccl {
  static Result<Rccl> load();
  Status check(const char* function, RcclResult result) const;

  /// Such as "2.22.3".
  std::string version() const;

  RW_RCCL_FUNCTIONS(RW_TABLE_MEMBER)
};

}  // namespace rw::tool::amd
