#pragma once

#include <cstdint>

namespace rw::observer {

enum class OtherThreads : std::uint8_t {
  kNone,
  kParked,  ///< Only another thread of this process can wake them, as in an idle pool.
  kMayRun   ///< Also where the kernel does not tell.
};

/// Of the application's threads, apart from this one.
OtherThreads other_threads(int thread);

}  // namespace rw::observer
