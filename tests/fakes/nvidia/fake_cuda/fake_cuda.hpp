// A stand-in for libcuda.so.1, in which a GPU is host threads and its memory is host memory.
//
// It is as strict as the driver's contract. Calls need a current context; new memory is dirty; a kernel faults on
// memory that its GPU cannot address; a block that waits keeps its room on the GPU, and others start only where there
// is room; freeing and loading wait for all of the GPU's work, and a kernel that is not loaded is loaded at its launch;
// a process cannot open its own IPC handle; the legacy stream and the blocking streams wait for each other, which a
// capture forbids; and during a capture, allocating and querying fail on every thread that has not opted out.
//
// A test that links it edits machine() before the first call. A program that finds it on its library path sets
// FAKE_CUDA_GPUS, and may name a faulty ordered pair, such as 0-1, in FAKE_CUDA_LOSES_COPIES or FAKE_CUDA_LOSES_STORES.
#pragma once

#include <cuda.h>

#include <atomic>
#include <functional>
#include <set>
#include <string>

namespace fake_cuda {

using PairRule = std::function<bool(int from, int to)>;

inline bool all_pairs(int /*from*/, int /*to*/) { return true; }
inline bool no_pair(int /*from*/, int /*to*/) { return false; }
inline PairRule only(int from, int to) {
  return [=](int a, int b) { return a == from && b == to; };
}

struct Machine {
  int gpus = 1;
  int multiprocessors = 3;  ///< Few, since each block is a thread.
  PairRule peer_access = all_pairs;
  PairRule loses_copies = no_pair;
  PairRule loses_stores = no_pair;
  PairRule loses_signals = no_pair;  ///< Only the signals vanish.
  PairRule copies_hang = no_pair;
  std::set<int> never_answer = {};  ///< Retaining the context of these GPUs does not return.
  bool has_gpudirect = false;
  int allocations_left = -1;          ///< The one after these fails.
  int driver_version = CUDA_VERSION;  ///< One of an earlier major version loads no kernels.
};

Machine& machine();

/// What this process has had its GPUs do, since it started or last cleared them.
struct Counts {
  std::atomic<int> launches = 0;
  std::atomic<int> copies = 0;
  std::atomic<int> host_functions = 0;
  std::atomic<int> fences = 0;                 ///< Releasing stores at system scope.
  std::atomic<std::size_t> bytes_to_host = 0;  ///< That kernels stored, without the signals; as is the next.
  std::atomic<std::size_t> bytes_to_peers = 0;
};

Counts& counts();
void clear_counts();

/// The fake NVML's named machines give their GPUs the same.
std::string uuid_of(int gpu);

/// From now on every call in that GPU's context fails, and its streams run nothing.
void lose(int gpu);

/// Contexts, modules, streams, events, allocations and imports that this process has not released.
int live_objects();

bool is_peer_access_enabled(int from, int to);

/// Puts a host function on a stream of the current context, or into its capture.
CUresult enqueue(CUstream stream, std::function<void()> work);

}  // namespace fake_cuda
