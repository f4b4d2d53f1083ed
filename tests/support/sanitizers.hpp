// Which sanitizer this build has.
#pragma once

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

namespace rw::test {

#ifdef __SANITIZE_THREAD__
inline constexpr bool kHasThreadSanitizer = true;
#else
inline constexpr bool kHasThreadSanitizer = false;
#endif

#ifdef __SANITIZE_ADDRESS__
inline constexpr bool kHasAddressSanitizer = true;

/// A rank ends with `_exit`, which skips the sanitizer's own search.
inline bool sanitizer_finds_leaks() { return __lsan_do_recoverable_leak_check() != 0; }
#else
inline constexpr bool kHasAddressSanitizer = false;

inline bool sanitizer_finds_leaks() { return false; }
#endif

inline constexpr bool kSanitized = kHasAddressSanitizer || kHasThreadSanitizer;

}  // namespace rw::test
