#pragma once

#include <cstdint>

#include "rankwire/devices/workload.hpp"
#include "rankwire/measure/blas.hpp"
#include "util/memory.hpp"

namespace rw::tool::measure {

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
