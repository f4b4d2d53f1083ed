

#include <cmath>
#include <vector>

#include "rankwire/devices/accelerator.hpp"
#include "rankwire/devices/pattern.hpp"
#include "reduce/arithmetic.hpp"

namespace rw::tool::devices {
namespace {

/// The factors repeat after this prime number of entries, so the GPU can fill them by copying.
constexpr std::size_t kPeriod = 65521;
constexpr std::size_t kSamples = 256;

class DeviceGemm final : public Workload {
 public:
  DeviceGemm(const Accelerator& gpu, std::size_t n, std::shared_ptr<std::byte> memory, Multiply multiply)
      : gpu_(gpu), n_(n), memory_(std::move(memory)), multiply_(std::move(multiply)) {}

  void prepare(std::uint32_t seed) override { prepared_ = fill(seed); }

  Status call() override {
    RW_TRY(prepared_);
    RW_TRY(multiply_(static_cast<int>(n_), matrix(0), matrix(1), matrix(2)));
    return gpu_.wait();
  }

  std::uint64_t count_wrong() const override {
    const auto place = [&](std::size_t sample) { return scramble(0, 2, sample) % (n_ * n_); };
    std::vector<reduce::Bf16> found(kSamples);
    for (std::size_t i = 0; i < kSamples; ++i) {
      if (!gpu_.copy(&found[i], matrix(2) + place(i), sizeof(reduce::Bf16)).ok()) return kSamples;
    }

    std::uint64_t wrong = 0;
    for (std::size_t i = 0; i < kSamples; ++i) {
      const std::size_t first = place(i) % n_ * n_;
      const std::size_t second = n_ * n_ + place(i) / n_ * n_;
      double exact = 0;
      for (std::size_t k = 0; k < n_; ++k) exact += entry(first + k) * entry(second + k);
      // The result is rounded to 8 bits, and a BLAS may round partial sums, of about sqrt(n) / 3, to 8 bits too.
      const double tolerance = (std::abs(exact) + std::sqrt(static_cast<double>(n_))) * 0x1p-7;
      if (!(std::abs(reduce::to_float(found[i]) - exact) <= tolerance)) ++wrong;
    }
    return wrong;
  }

 private:
  reduce::Bf16* matrix(int index) const { return reinterpret_cast<reduce::Bf16*>(memory_.get()) + index * n_ * n_; }
  double entry(std::size_t index) const { return reduce::to_float(period_[index % kPeriod]); }

  Status fill(std::uint32_t seed) {
    for (std::size_t i = 0; i < kPeriod; ++i) {
      period_[i] = reduce::to_bf16(static_cast<float>(scramble(seed, 0, i) >> 40) * 0x1p-23F - 1);
    }
    RW_TRY(repeat(period_, matrix(0), 2 * n_ * n_));
    return repeat(std::vector(kPeriod, reduce::to_bf16(std::nanf(""))), matrix(2), n_ * n_);
  }

  Status repeat(const std::vector<reduce::Bf16>& period, reduce::Bf16* to, std::size_t count) const {
    RW_TRY(gpu_.copy(to, period.data(), std::min(count, period.size()) * sizeof(reduce::Bf16)));
    for (std::size_t filled = period.size(); filled < count; filled *= 2) {
      RW_TRY(gpu_.copy(to + filled, to, std::min(filled, count - filled) * sizeof(reduce::Bf16)));
    }
    return {};
  }

  const Accelerator& gpu_;
  std::size_t n_;
  std::shared_ptr<std::byte> memory_;
  Multiply multiply_;
  std::vector<reduce::Bf16> period_ = std::vector<reduce::Bf16>(kPeriod);
  Status prepared_;
};

}  // namespace

Result<std::unique_ptr<Workload>> Accelerator::make_gemm(std::size_t n) const {
  RW_ASSIGN(Multiply multiply, start_blas());
  RW_ASSIGN(std::shared_ptr<std::byte> memory, allocate(3 * n * n * sizeof(reduce::Bf16)));
  return {std::make_unique<DeviceGemm>(*this, n, std::move(memory), std::move(multiply))};
}

}  // namespace rw::tool::devices
