// One stand-in for HIP, rocBLAS and RCCL. FAKE_ROCM_GPUS says how many GPUs there are. FAKE_ROCM_FAULT names a fault,
// which strikes GPU 1.
#pragma once

#include <functional>
#include <string_view>

#include "rankwire/amd/abi.hpp"

#define FAKE_ROCM_DECLARE(result, name, ...) extern "C" result name(__VA_ARGS__);
RW_HIP_FUNCTIONS(FAKE_ROCM_DECLARE)
RW_ROCBLAS_FUNCTIONS(FAKE_ROCM_DECLARE)

namespace fake_rocm {

/// Runs `work` on the stream's thread, after what is already there.
void enqueue(hipStream_t stream, std::function<void()> work);

/// Where a device address really is. The address itself faults, so a host that reads device memory is caught.
std::byte* behind(const void* address);

/// The calling thread's GPU. -1 until hipSetDevice, so that a caller cannot rely on the default.
int current_gpu();
int gpu_of(hipStream_t stream);

bool has_fault(std::string_view name);
[[noreturn]] void hang();

}  // namespace fake_rocm
