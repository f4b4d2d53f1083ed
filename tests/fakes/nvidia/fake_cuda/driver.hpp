// What the parts of the fake driver share.
#pragma once

#include <atomic>
#include <cstddef>
#include <mutex>
#include <vector>

#include "fakes/nvidia/fake_cuda/fake_cuda.hpp"

// cuda.h leaves its handles' types for the driver to define.
struct CUctx_st {
  int gpu = 0;
  std::atomic<int> retained = 0;
  std::atomic<CUresult> sticky_error = CUDA_SUCCESS;
  std::atomic<unsigned> enabled_peers = 0;
  std::atomic<int> room_taken = 0;  ///< By resident blocks, of 1024 in each multiprocessor.
};

namespace fake_cuda {

inline constexpr int kHost = -1;

extern std::atomic<int> live;

/// Null if the thread has none.
CUcontext current_context();

/// Why no call can be made on this thread, if that is so.
CUresult check_context();

/// The same, for a call that a capture in progress forbids.
CUresult check_not_capturing();

/// Returns once no stream of the current context has work.
void wait_for_gpu();

[[noreturn]] void hang();

struct Range {
  std::byte* start = nullptr;
  std::size_t bytes = 0;
  int gpu = kHost;

  bool holds(const void* at, std::size_t size) const {
    const auto* first = static_cast<const std::byte*>(at);
    return first >= start && first + size <= start + bytes;
  }
};

/// All that a kernel in `context` may touch.
std::vector<Range> reachable_from(CUcontext context);

}  // namespace fake_cuda

#define FAKE_TRY(call) \
  if (const CUresult failed = (call); failed != CUDA_SUCCESS) return failed
