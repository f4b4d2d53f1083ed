#pragma once

namespace rw::host {

/// One turn of a spin: leaves the core's resources to its other hardware thread.
inline void cpu_relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("isb");
#endif
}

}  // namespace rw::host
