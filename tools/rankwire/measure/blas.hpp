#pragma once

#include <initializer_list>
#include <string>

#include "util/status.hpp"

namespace rw::tool::measure {

/// OpenBLAS, loaded at run time.
class Blas {
 public:
  /// RW_ERROR_UNAVAILABLE, with the loader's reason, if it is not installed.
  static Result<Blas> load(std::initializer_list<const char*> names = {"libopenblas.so.0", "libopenblas.so"});

  /// The version and the kernel in use, such as "OpenBLAS 0.3.21, Zen kernel". A version that is older than the
  /// processor picks a slow kernel, so a rate means little without this.
  std::string description() const;

  /// OpenBLAS otherwise takes every core, in each process that loads it.
  void set_threads(int threads) const { set_num_threads_(threads); }

  /// c = a b, for row-major matrices of n by n.
  void multiply(int n, const float* a, const float* b, float* c) const;

 private:
  Blas() = default;

  void (*sgemm_)(int order, int transpose_a, int transpose_b, int m, int n, int k, float alpha, const float* a, int lda,
                 const float* b, int ldb, float beta, float* c, int ldc) = nullptr;
  void (*set_num_threads_)(int) = nullptr;
  char* (*get_config_)() = nullptr;
  char* (*get_corename_)() = nullptr;
};

}  // namespace rw::tool::measure
