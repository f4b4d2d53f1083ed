// A stand-in for libnccl.so.2, on the fake driver's streams, for ranks on one host.
//
// It holds a non-blocking communicator to its contract: joining and every group are in progress until they have been
// polled, only then is their work on the stream, and any other call before that is an error. A blocking one waits in
// the group's end instead, until it is aborted. Each direction between two ranks, and from 2.22 each algorithm,
// connects on first use, which waits for the peers to use it too. From 2.22 an abort inside a group frees the
// communicator only at the group's end; freeing one that another thread is inside aborts the process.
//
// It refuses two ranks on one GPU, unless NCCL_HOSTID is set. With FAKE_NCCL_IS_BROKEN it does not start, and with
// FAKE_NCCL_CANNOT_REACH_ROOT joining fails. Its reductions run from the last rank to the first, so their bits are not
// ours. FAKE_NCCL_NEVER_CONNECTS sets that behaviour, and with FAKE_NCCL_IS_IDLE an all-reduce returns at once, for
// timing what comes before it.
//
// As a version before 2.27, it keeps the record of a join or a group in the storage of the thread that made it. From
// 2.19 to 2.25 the next call or the abort retires that record; 2.26 also does so when a poll gives success. Using the
// record of a thread that has ended aborts the process.
#pragma once

#include <atomic>

namespace fake_nccl {

struct Behaviour {
  bool never_connects = false;     ///< As on a ring of four.
  bool reuses_peer_access = true;  ///< Then it loses the bytes wherever the fake GPUs lose stores.
  std::atomic<bool> has_remote_error = false;
  int newer_by = 0;  ///< Added to its version.
  int version = 0;   ///< As NCCL_VERSION gives it; by default that of nccl.h.
};

Behaviour& behaviour();

/// How many floating-point reductions this process has left to NCCL's own arithmetic.
int reductions();

/// How many groups it has launched, and how many threads a non-blocking communicator would have started for them.
int groups();
int group_threads();

}  // namespace fake_nccl
