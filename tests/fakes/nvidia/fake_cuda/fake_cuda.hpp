// A stand-in for libcuda.so.1, in which a GPU is host threads and its memory is host memory.
//
// It is as strict as the driver's contract. Calls need a current context; new memory is dirty; a kernel must have been
// loaded, and faults on memory that its GPU cannot address; freeing and loading wait for all of the GPU's work; a
// process cannot open its own IPC handle; and during a capture, allocating and querying fail on every thread that has
// not opted out.
//
// A test that links it edits machine() before the first call. A program that finds it on its library path sets
// FAKE_CUDA_GPUS, and may name a faulty ordered pair, such as 0-1, in FAKE_CUDA_LOSES_COPIES or FAKE_CUDA_LOSES_STORES.
#pragma once

#include <cuda.h>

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
  PairRule loses_signals = no_pair;  ///< Only the releasing stores vanish.
  PairRule copies_hang = no_pair;
  std::set<int> never_answer = {};    ///< Retaining the context of these GPUs does not return.
  int allocations_left = -1;          ///< The one after these fails.
  int driver_version = CUDA_VERSION;  ///< One of an earlier major version loads no kernels.
};

Machine& machine();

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
