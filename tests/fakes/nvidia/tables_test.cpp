// Every name in the tables is one that NVIDIA's own libraries export. None of this needs a GPU.
#include <gmock/gmock.h>

#include "vendor/cuda/cublas.hpp"
#include "vendor/cuda/driver.hpp"
#include "vendor/nccl.hpp"

namespace rw {
namespace {

/// Once a library is loaded, the tables' loaders find it by its name, wherever it came from.
bool preload(const char* path) { return vendor::SharedLibrary::open({path}).ok(); }

TEST(NvidiaTables, AskForTheVersionedNamesOfTheHeader) { EXPECT_STREQ(RW_QUOTE(cuMemAlloc), "cuMemAlloc_v2"); }

TEST(NvidiaTables, ADriverThatCannotCompileOurKernelsIsNoFaultOfTheNode) {
  vendor::cuda::CudaDriver driver;
  driver.cuGetErrorName = [](CUresult, const char**) { return CUDA_ERROR_INVALID_VALUE; };
  const auto cause_of = [&](CUresult result) { return driver.check("cuModuleLoadData", result).cause(); };
  EXPECT_EQ(cause_of(CUDA_ERROR_JIT_COMPILER_NOT_FOUND), ErrorCause::kNoKernelsForGpu);
  EXPECT_EQ(cause_of(CUDA_ERROR_JIT_COMPILATION_DISABLED), ErrorCause::kNoKernelsForGpu);
  EXPECT_EQ(cause_of(CUDA_ERROR_ILLEGAL_ADDRESS), ErrorCause::kOther);
}

TEST(NvidiaTables, FindEveryDriverFunctionInTheStubAndThenFindNoGpu) {
  if (!preload(RW_CUDA_LIBRARIES "stubs/libcuda.so")) GTEST_SKIP() << "the toolkit has no stub of the driver";
  const Status status = vendor::cuda::CudaDriver::load().status();
  EXPECT_EQ(status.code(), RW_ERROR_UNAVAILABLE);
  EXPECT_THAT(status.message(), testing::StartsWith("cuInit failed"));
}

TEST(NvidiaTables, FindEveryCublasFunction) {
  if (!preload(RW_CUDA_LIBRARIES "libcublas.so")) GTEST_SKIP() << "the toolkit has no cuBLAS";
  const Result<vendor::cuda::Cublas> cublas = vendor::cuda::Cublas::load();
  ASSERT_EQ(cublas.status().message(), "");
  EXPECT_EQ(cublas->check("f", CUBLAS_STATUS_ALLOC_FAILED).message(), "f failed: CUBLAS_STATUS_ALLOC_FAILED");
}

TEST(NvidiaTables, FindEveryNcclFunction) {
  if (!preload(RW_CUDA_LIBRARIES "libnccl.so") && !preload("libnccl.so.2")) GTEST_SKIP() << "NCCL is not installed";
  const Result<vendor::Nccl> nccl = vendor::Nccl::load();
  ASSERT_EQ(nccl.status().message(), "");
  constexpr vendor::ncclResult_t kInvalidUsage = 5;
  EXPECT_THAT(nccl->check("f", kInvalidUsage).message(), testing::StartsWith("f failed: invalid usage"));
}

}  // namespace
}  // namespace rw
