// Messages are files in the working directory. Like the real one, it blocks in ncclCommInitRank until all ranks have
// come, rounds after each addition, adds in an order of its own, and leaves a kernel waiting until ncclCommAbort.
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <fstream>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "fakes/amd/fake_rocm.hpp"
#include "reduce/types.hpp"

using RcclResult = int;
using RcclType = int;
using RcclOp = int;

struct RcclId {
  char bytes[128];
};

struct RcclComm {
  std::string id;
  int rank;
  int ranks;
  std::map<int, int> sent = {};  ///< Counts of messages, by peer.
  std::map<int, int> received = {};
  std::atomic<bool> is_aborted = false;
  RcclComm* aborted_before = nullptr;  ///< All are kept in a list, since their kernels may still be running.

  std::string file_of(int from, int to, int number) const {
    return id + '-' + std::to_string(from) + '-' + std::to_string(to) + '-' + std::to_string(number);
  }

  void put(const std::byte* bytes, std::size_t size, int peer) {
    const std::string file = file_of(rank, peer, sent[peer]++);
    if (fake_rocm::has_fault("rccl-loses-messages") && size > 0) return;
    std::ofstream(file + ".part", std::ios::binary).write(reinterpret_cast<const char*>(bytes), size);
    std::rename((file + ".part").c_str(), file.c_str());
  }

  void take(std::byte* bytes, std::size_t size, int peer) {
    const std::string file = file_of(peer, rank, received[peer]++);
    while (!is_aborted && ::access(file.c_str(), F_OK) != 0) ::usleep(100);
    std::ifstream(file, std::ios::binary).read(reinterpret_cast<char*>(bytes), size);
    if (fake_rocm::has_fault("rccl-flips-a-bit") && size > 1) bytes[1] ^= std::byte{0x40};
    ::unlink(file.c_str());
  }
};

namespace {

using fake_rocm::behind;

constexpr RcclResult kRcclSuccess = 0;
constexpr RcclResult kInvalidUsage = 5;
constexpr RcclResult kRemoteError = 6;
constexpr int kEveryone = -1;

thread_local bool is_in_group = false;
thread_local std::deque<std::function<void()>> group;  // The sends, then the receives.

// By the numbers in rccl.h, so that a mistake in our declarations shows.
rw_dtype own_type(int type) {
  return std::array{RW_I8, RW_U8, RW_I32, RW_U32, RW_I64, RW_U64, RW_F16, RW_F32, RW_F64, RW_BF16}.at(type);
}
rw_op own_op(int op) { return std::array{RW_SUM, RW_PROD, RW_MAX, RW_MIN, RW_AVG}.at(op); }

std::size_t bytes_of(std::size_t count, RcclType type) { return count * rw::reduce::kTypeBytes[own_type(type)]; }

void combine(std::byte* total, const std::byte* operand, std::size_t count, RcclType type, RcclOp op) {
  rw::reduce::visit_type(own_type(type), [&]<class T>(T) {
    rw::reduce::visit_op<T>(own_op(op), [&](auto known) {
      using Math = rw::reduce::Arithmetic<T, decltype(known)::value>;
      for (std::size_t i = 0; i < count; ++i) {
        T& element = reinterpret_cast<T*>(total)[i];
        element =
            Math::finish(Math::combine(Math::widen(element), Math::widen(reinterpret_cast<const T*>(operand)[i])), 1);
      }
    });
  });
}

RcclResult launch(hipStream_t stream, std::function<void()> kernel) {
  if (fake_rocm::current_gpu() != fake_rocm::gpu_of(stream)) return kInvalidUsage;
  if (fake_rocm::has_fault("rank-dies")) std::raise(SIGKILL);
  if (fake_rocm::has_fault("rank-stops")) std::raise(SIGSTOP);
  if (fake_rocm::has_fault("rccl-never-connects")) fake_rocm::hang();
  fake_rocm::enqueue(stream, std::move(kernel));
  return kRcclSuccess;
}

/// `root` gets the result. The input holds a block for each rank if `stride` is not zero.
RcclResult reduce(const void* in, void* out, std::size_t count, std::size_t stride, RcclType type, RcclOp op, int root,
                  RcclComm* comm, hipStream_t stream) {
  return launch(stream, [=] {
    const std::size_t bytes = bytes_of(count, type);
    for (int peer = 0; peer < comm->ranks; ++peer) {
      if (root == kEveryone || root == peer) comm->put(behind(in) + peer * stride, bytes, peer);
    }
    if (root != kEveryone && root != comm->rank) return;
    comm->take(behind(out), bytes, comm->ranks - 1);
    std::vector<std::byte> operand(bytes);
    for (int peer = comm->ranks - 2; peer >= 0; --peer) {
      comm->take(operand.data(), bytes, peer);
      combine(behind(out), operand.data(), count, type, op);
    }
  });
}

}  // namespace

extern "C" {

const char* ncclGetErrorString(RcclResult result) { return result == kRemoteError ? "remote error" : "invalid usage"; }

RcclResult ncclGetVersion(int* version) {
  *version = 22203;
  return kRcclSuccess;
}

RcclResult ncclGetUniqueId(RcclId* id) {
  static std::atomic<int> made = 0;
  std::snprintf(id->bytes, sizeof id->bytes, "rccl-%d-%d", ::getpid(), ++made);
  return kRcclSuccess;
}

RcclResult ncclCommInitRank(RcclComm** comm, int ranks, RcclId id, int rank) {
  if (fake_rocm::current_gpu() < 0) return kInvalidUsage;
  if (std::getenv("HSA_NO_SCRATCH_RECLAIM") == nullptr) return kInvalidUsage;  // as some releases refuse
  if (fake_rocm::has_fault("rccl-never-joins")) fake_rocm::hang();
  *comm = new RcclComm{id.bytes, rank, ranks};
  for (int peer = 0; peer < ranks; ++peer) (*comm)->put(nullptr, 0, peer);
  for (int peer = 0; peer < ranks; ++peer) (*comm)->take(nullptr, 0, peer);
  std::ofstream("rccl.log", std::ios::app) << "joined\n";
  return kRcclSuccess;
}

RcclResult ncclCommAbort(RcclComm* comm) {
  static std::atomic<RcclComm*> last_aborted = nullptr;
  comm->aborted_before = last_aborted.exchange(comm);
  comm->is_aborted = true;
  std::ofstream("rccl.log", std::ios::app) << "left\n";
  return kRcclSuccess;
}

RcclResult ncclCommDestroy(RcclComm* comm) { return ncclCommAbort(comm); }

RcclResult ncclCommGetAsyncError(RcclComm* /*comm*/, RcclResult* state) {
  *state = fake_rocm::has_fault("rccl-fails") ? kRemoteError : kRcclSuccess;
  return kRcclSuccess;
}

RcclResult ncclGroupStart() { return std::exchange(is_in_group, true) ? kInvalidUsage : kRcclSuccess; }

RcclResult ncclGroupEnd() {
  for (const auto& transfer : std::exchange(group, {})) transfer();
  return std::exchange(is_in_group, false) ? kRcclSuccess : kInvalidUsage;
}

RcclResult ncclSend(const void* in, std::size_t count, RcclType type, int peer, RcclComm* comm, hipStream_t stream) {
  const auto send = [=] { return launch(stream, [=] { comm->put(behind(in), bytes_of(count, type), peer); }); };
  if (!is_in_group) return send();
  group.emplace_front(send);
  return kRcclSuccess;
}

RcclResult ncclRecv(void* out, std::size_t count, RcclType type, int peer, RcclComm* comm, hipStream_t stream) {
  const auto receive = [=] { return launch(stream, [=] { comm->take(behind(out), bytes_of(count, type), peer); }); };
  if (!is_in_group) return receive();
  // In a group it may write before any send has read, which shows a caller whose buffers overlap.
  group.emplace_back(receive);
  return launch(stream, [=] { std::fill_n(behind(out), bytes_of(count, type), std::byte{0xEE}); });
}

RcclResult ncclAllGather(const void* in, void* out, std::size_t count, RcclType type, RcclComm* comm,
                         hipStream_t stream) {
  if (is_in_group) return kInvalidUsage;  // RCCL would take it, but not with the algorithms that a job gets.
  return launch(stream, [=, bytes = bytes_of(count, type)] {
    for (int peer = 0; peer < comm->ranks; ++peer) comm->put(behind(in), bytes, peer);
    for (int peer = 0; peer < comm->ranks; ++peer) comm->take(behind(out) + peer * bytes, bytes, peer);
  });
}

RcclResult ncclBroadcast(const void* in, void* out, std::size_t count, RcclType type, int root, RcclComm* comm,
                         hipStream_t stream) {
  return launch(stream, [=, bytes = bytes_of(count, type)] {
    for (int peer = 0; peer < comm->ranks && comm->rank == root; ++peer) comm->put(behind(in), bytes, peer);
    comm->take(behind(out), bytes, root);
  });
}

RcclResult ncclAllReduce(const void* in, void* out, std::size_t count, RcclType type, RcclOp op, RcclComm* comm,
                         hipStream_t stream) {
  return reduce(in, out, count, 0, type, op, kEveryone, comm, stream);
}

RcclResult ncclReduceScatter(const void* in, void* out, std::size_t count, RcclType type, RcclOp op, RcclComm* comm,
                             hipStream_t stream) {
  return reduce(in, out, count, bytes_of(count, type), type, op, kEveryone, comm, stream);
}

RcclResult ncclReduce(const void* in, void* out, std::size_t count, RcclType type, RcclOp op, int root, RcclComm* comm,
                      hipStream_t stream) {
  return reduce(in, out, count, 0, type, op, root, comm, stream);
}

}  // extern "C"
