// A rank's GPU, as the measurements use it. This header needs none of NVIDIA's or AMD's.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "rankwire/devices/collective_backend.hpp"
#include "util/settings.hpp"
#include "util/status.hpp"

namespace rw::tool::devices {

/// One operation at one size, that can be repeated and checked.
class Workload {
 public:
  virtual ~Workload() = default;

  /// Writes inputs that depend on `seed`, and spoils the output.
  virtual void prepare(std::uint32_t seed) = 0;

  virtual Status call() = 0;

  /// After prepare() and a call.
  virtual std::uint64_t count_wrong() const = 0;
};

/// In 10^9 bytes a second. A copy within the GPU counts what it reads and what it writes.
struct CopyRates {
  double device_gbs = 0;
  double host_to_device_gbs = 0;

  void fields(auto& archive) { archive(device_gbs, host_to_device_gbs); }
};

/// Enqueues the transpose of `a` times `b`, so that each entry of `product` comes from two runs of memory. All are bf16
/// matrices of n by n, stored by columns, and the sums are in f32.
using Multiply = std::function<Status(int n, const void* a, const void* b, void* product)>;

/// It must outlive what it makes.
class Accelerator {
 public:
  virtual ~Accelerator() = default;

  virtual int ordinal() const = 0;
  virtual const std::string& name() const = 0;

  /// "cuBLAS" or "rocBLAS".
  virtual const char* blas_name() const = 0;

  /// For the stream, under a deadline.
  virtual Status wait() const = 0;

  virtual Result<std::shared_ptr<std::byte>> allocate(std::size_t bytes) const = 0;

  /// In either direction. It returns when the bytes have arrived.
  virtual Status copy(void* to, const void* from, std::size_t bytes) const = 0;

  virtual Result<CopyRates> measure_copies() const = 0;

  /// RW_ERROR_UNAVAILABLE without the vendor's BLAS.
  virtual Result<Multiply> start_blas() const = 0;

  /// A product of two bf16 matrices of n by n, by that BLAS. The entries are random, since zeros draw less power and so
  /// run at a higher clock. A sample of the product is checked on the host.
  Result<std::unique_ptr<Workload>> make_gemm(std::size_t n) const;

  /// Use the free function of this name.
  virtual Result<std::unique_ptr<CollectiveBackend>> make_backend(const Team& team) const = 0;

  /// "nccl" for plain NCCL; "rccl" or "staged" on AMD, whose memory the library does not know. Empty if the library
  /// carries the calls.
  virtual std::optional<std::string> own_transport() const = 0;

  /// What carries the job's calls on device memory, and why.
  virtual std::string path_reason(const Team& job) const = 0;

  /// Whether the end of `team` will tear down a communicator of NCCL or RCCL.
  virtual bool has_vendor_communicator(const Team& team) const = 0;
};

/// An NVIDIA GPU if the host has any, and otherwise an AMD one. RW_ERROR_UNAVAILABLE if it has neither.
Result<std::unique_ptr<Accelerator>> open_accelerator(int ordinal, Duration timeout);

}  // namespace rw::tool::devices
