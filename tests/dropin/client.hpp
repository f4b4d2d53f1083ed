// A program that knows only NCCL and CUDA. Whatever goes wrong is thrown.
#pragma once

#include <nccl.h>

#include <deque>
#include <functional>

#include "hardware/operands.hpp"
#include "vendor/cuda/device.hpp"

namespace rw::test {

using gpu::Bytes;

void check(ncclResult_t result);
void check(CUresult result);

/// By ncclDataType_t.
inline constexpr std::array kOwnTypes = {RW_I8,  RW_U8,  RW_I32, RW_U32,  RW_I64,    RW_U64,
                                         RW_F16, RW_F32, RW_F64, RW_BF16, RW_F8E4M3, RW_F8E5M2};

/// One rank, with its GPU, a stream and buffers.
class Client {
 public:
  Client(int rank, int size, int ordinal);

  /// As cudaSetDevice, for as long as the result lives.
  vendor::cuda::CudaScope enter() const { return device_->enter(); }

  /// They last as long as this does.
  CUstream new_stream();
  std::byte* upload(const Bytes& content);

  void write(std::byte* buffer, const Bytes& content) const;
  Bytes read(const void* buffer, std::size_t bytes) const;
  void wait(CUstream on) const;
  void wait() const { wait(stream); }

  CUgraphExec capture(const std::function<void()>& calls) const;

  /// Sums `count` floats in place, each `rank + 1`. The second checks the result.
  ncclResult_t start_sum(std::size_t count, CUstream on);
  void expect_sum() const;
  void sum(std::size_t count);

  int rank;
  int size;
  ncclComm_t comm = nullptr;
  CUstream stream = nullptr;

 private:
  std::unique_ptr<vendor::cuda::CudaDevice> device_;
  std::deque<vendor::cuda::CudaStream> streams_;
  std::deque<vendor::cuda::DeviceMemory> buffers_;
  std::span<std::byte> summed_;
};

/// `count` elements of any type, each of which is the small number `value(i)`.
Bytes elements(ncclDataType_t type, std::size_t count, const std::function<int(std::size_t)>& value);
inline Bytes floats(std::size_t count, int value) {
  return elements(ncclFloat, count, [=](std::size_t) { return value; });
}

/// Polls, as a program with a non-blocking communicator does.
ncclResult_t settle(ncclComm_t comm, ncclResult_t result);

/// How many groups the fake NCCL has launched in this process.
int groups_of_nccl();

// `clients` are the ranks that one thread drives.

/// llama.cpp's tensor parallelism: a group of one sum in place for each GPU, of f32 while that is small, and then bf16.
void replay_llama_cpp(std::span<Client> clients);

/// nccl-tests' calls for each of `types`, out of place and in place, and last in a graph.
void replay_nccl_tests(std::span<Client> clients, std::span<const ncclDataType_t> types, std::size_t count);

}  // namespace rw::test
