#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>

#include "rankwire/devices/accelerator.hpp"
#include "util/memory.hpp"
#include "util/status.hpp"

namespace rw::tool::measure {

/// OpenBLAS, loaded at run time.
class Blas {
 public:
  /// RW_ERROR_UNAVAILABLE, with the loader's reason, if it is not installed.
  static Result<Blas> load(std::initializer_list<const char*> names = {"libopenblasp.so.0", "libopenblas.so.0",
                                                                       "libopenblas.so"});

  /// The version and the kernel in use, such as "OpenBLAS 0.3.21, Zen kernel". A version that is older than the
  /// processor picks a slow kernel, so a rate means little without this.
  std::string description() const;

  /// OpenBLAS otherwise takes every core, in each process that loads it. Gives how many it will use: a serial
  /// build has one.
  int set_threads(int threads) const {
    set_num_threads_(threads);
    return get_num_threads_();
  }

  /// c = a b, for row-major matrices of n by n.
  void multiply(int n, const float* a, const float* b, float* c) const;

 private:
  Blas() = default;

  void (*sgemm_)(int order, int transpose_a, int transpose_b, int m, int n, int k, float alpha, const float* a, int lda,
                 const float* b, int ldb, float beta, float* c, int ldc) = nullptr;
  void (*set_num_threads_)(int) = nullptr;
  int (*get_num_threads_)() = nullptr;
  char* (*get_config_)() = nullptr;
  char* (*get_corename_)() = nullptr;
};

/// Multiplies two f32 matrices of n by n. Their entries are small whole numbers, so the product is exact in any order
/// of addition and is checked without a tolerance.
class GemmWorkload final : public devices::Workload {
 public:
  static constexpr std::uint64_t bytes_for(std::uint64_t n) { return 3 * n * n * sizeof(float); }

  /// `memory` holds bytes_for(n): the two factors, then the product.
  GemmWorkload(const Blas& blas, std::size_t n, Mapping memory) : blas_(blas), n_(n), memory_(std::move(memory)) {}

  void prepare(std::uint32_t seed) override;
  Status call() override;

  /// Counts rows. It compares C v with A (B v) for a random v (Freivalds' test), which takes n^2 steps and not n^3.
  std::uint64_t count_wrong() const override;

 private:
  float* matrix(int index) const { return reinterpret_cast<float*>(memory_.data()) + index * n_ * n_; }

  Blas blas_;
  std::size_t n_;
  Mapping memory_;
};

}  // namespace rw::tool::measure
