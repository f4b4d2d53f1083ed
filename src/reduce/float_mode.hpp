#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#elif !defined(__aarch64__)
#error "Rankwire knows the floating-point control register of x86-64 and AArch64 only"
#endif

namespace rw::reduce {

/// For its lifetime: round to nearest, keep subnormals, trap nothing. Frameworks often turn on flush-to-zero, which
/// would change our bits. Writing the register is slow, so that happens only when the caller's mode differs.
class StandardFloatMode {
 public:
  StandardFloatMode() : callers_(read()) {
    if (differs()) write(kStandard);
  }
  StandardFloatMode(const StandardFloatMode&) = delete;
  StandardFloatMode& operator=(const StandardFloatMode&) = delete;
  ~StandardFloatMode() {
    if (differs()) write(callers_);
  }

 private:
#if defined(__x86_64__)
  static constexpr std::uint64_t kStandard = 0x1F80;
  static constexpr std::uint64_t kStatusBits = 0x3F;
  static std::uint64_t read() { return _mm_getcsr(); }
  static void write(std::uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#else
  static constexpr std::uint64_t kStandard = 0;
  static constexpr std::uint64_t kStatusBits = 0;
  static std::uint64_t read() {
    std::uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#endif

  bool differs() const { return (callers_ & ~kStatusBits) != kStandard; }

  std::uint64_t callers_;
};

}  // namespace rw::reduce
