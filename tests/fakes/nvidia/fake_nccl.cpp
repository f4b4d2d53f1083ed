#include "fakes/nvidia/fake_nccl.hpp"

#include <fcntl.h>
#include <nccl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <map>
#include <memory>
#include <optional>
#include <thread>
#include <utility>

#include "fakes/nvidia/fake_cuda/fake_cuda.hpp"
#include "hardware/operands.hpp"

namespace {

constexpr int kMaxRanks = 20;

/// Carries one piece at a time from one rank to another.
struct Pipe {
  std::atomic<std::size_t> message_bytes;  ///< One more than the whole message has; 0 while the pipe is empty.
  std::byte piece[256 << 10];
};

/// NCCL chooses among more, by size too. These are enough to have one that a probe does not use.
enum Algorithm { kRing, kTree, kPat, kAlgorithms };

/// The memory that the unique id names.
struct Shared {
  std::atomic<bool> wants_algorithm[kMaxRanks][kAlgorithms];
  std::atomic<bool> wants_link[kMaxRanks][kMaxRanks][2];  ///< By rank, peer and whether it sends.
  std::atomic<int> arrived;
  int gpus[kMaxRanks];
  Pipe pipes[kMaxRanks][kMaxRanks];
};

struct Name {
  pid_t process;
  int file;
};

struct Rank {
  ~Rank() { ::munmap(shared, sizeof *shared); }

  Shared* shared = nullptr;
  int rank = 0;
  int ranks = 0;
  std::atomic<bool> is_aborted = false;
  std::atomic<ncclResult_t> error = ncclSuccess;
};

struct Message {
  bool sends;
  int peer;
  std::byte* data;
  std::size_t bytes;
  std::size_t moved = 0;
  bool is_done = false;
};

struct Group {
  CUstream stream = nullptr;
  std::vector<Message> messages;
  std::vector<std::function<void(Rank&)>> collectives;
  std::vector<Algorithm> algorithms;
  bool joins = false;
  bool frees = false;
};

std::atomic<int> reduction_count = 0;
std::atomic<int> group_count = 0;
std::atomic<int> group_thread_count = 0;

}  // namespace

struct ncclComm {
  std::shared_ptr<Rank> rank;
  bool is_blocking;
  bool is_joining = true;
  std::atomic<int> threads_inside = 0;
  std::unique_ptr<Group> in_progress = {};
  std::optional<std::weak_ptr<int>> record = {};  ///< NCCL's `groupJob`. It expires with the thread that holds it.
};

namespace {

thread_local int group_depth = 0;
thread_local ncclComm_t group_comm = nullptr;
thread_local Group group;

const std::map<ncclDataType_t, rw_dtype> types = {
    {ncclInt8, RW_I8},       {ncclUint8, RW_U8},    {ncclInt32, RW_I32},   {ncclInt64, RW_I64},  {ncclFloat16, RW_F16},
    {ncclBfloat16, RW_BF16}, {ncclFloat32, RW_F32}, {ncclFloat64, RW_F64}, {ncclUint32, RW_U32}, {ncclUint64, RW_U64}};

std::size_t bytes_of(ncclDataType_t type) { return rw::reduce::kTypeBytes[types.at(type)]; }

int own_version() {
  const fake_nccl::Behaviour& behaviour = fake_nccl::behaviour();
  return (behaviour.version != 0 ? behaviour.version : NCCL_VERSION_CODE) + behaviour.newer_by;
}

void open_record(ncclComm& comm) {
  thread_local const auto storage = std::make_shared<int>();
  if (own_version() >= NCCL_VERSION(2, 19, 0) && own_version() < NCCL_VERSION(2, 27, 0)) comm.record = storage;
}

void retire_record(ncclComm& comm) {
  if (const auto record = std::exchange(comm.record, std::nullopt); record && record->expired()) {
    std::fputs("fake NCCL: use after free of a group's record, whose thread has ended\n", stderr);
    std::abort();
  }
}

bool advance(Rank& own, Message& message) {
  const int from = message.sends ? own.rank : message.peer;
  const int to = message.sends ? message.peer : own.rank;
  Pipe& pipe = own.shared->pipes[from][to];
  const std::size_t held = pipe.message_bytes;
  if (message.sends != (held == 0)) return false;
  const std::size_t bytes = std::min(sizeof pipe.piece, message.bytes - message.moved);
  if (message.sends) {
    const bool is_lost = fake_nccl::behaviour().reuses_peer_access &&
                         fake_cuda::machine().loses_stores(own.shared->gpus[from], own.shared->gpus[to]);
    if (!is_lost) std::copy_n(message.data + message.moved, bytes, pipe.piece);
  } else {
    if (held != message.bytes + 1) own.error = ncclInvalidUsage;
    std::copy_n(pipe.piece, bytes, message.data + message.moved);
  }
  pipe.message_bytes = message.sends ? message.bytes + 1 : 0;
  message.moved += bytes;
  message.is_done = message.moved == message.bytes;
  return true;
}

/// Receives go first, so that an exchange in place goes wrong here as it may with NCCL.
void deliver(Rank& own, std::vector<Message> messages) {
  std::stable_partition(messages.begin(), messages.end(), [](const Message& message) { return !message.sends; });
  while (!messages.empty() && !own.is_aborted) {
    bool has_moved = false;
    std::map<std::pair<bool, int>, bool> is_taken;
    for (Message& message : messages) {
      if (!std::exchange(is_taken[{message.sends, message.peer}], true)) has_moved |= advance(own, message);
    }
    std::erase_if(messages, [](const Message& message) { return message.is_done; });
    if (!has_moved) std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

/// Every rank's `bytes` at `in + rank * stride`, as that rank sees `in`.
std::vector<rw::gpu::Bytes> collect(Rank& own, const void* in, std::size_t bytes, std::size_t stride) {
  std::vector<rw::gpu::Bytes> parts(own.ranks, rw::gpu::Bytes(bytes));
  std::vector<Message> messages;
  for (int peer = 0; peer < own.ranks; ++peer) {
    messages.push_back({true, peer, static_cast<std::byte*>(const_cast<void*>(in)) + peer * stride, bytes});
    messages.push_back({false, peer, parts[peer].data(), bytes});
  }
  deliver(own, messages);
  return parts;
}

/// Runs `add(group)`, in a group of its own if the thread is in none.
ncclResult_t post(ncclComm_t comm, cudaStream_t stream, auto add) {
  // The real one accepts it, and may launch on another thread's stream.
  if (stream == CU_STREAM_PER_THREAD && !comm->is_blocking) return ncclInvalidUsage;
  if (comm->is_joining || comm->in_progress || (group_comm != nullptr && group_comm != comm)) return ncclInvalidUsage;
  retire_record(*comm);
  ncclGroupStart();
  group_comm = comm;
  group.stream = stream;
  add(group);
  return ncclGroupEnd();
}

ncclResult_t post_collective(ncclComm_t comm, cudaStream_t stream, Algorithm algorithm,
                             const std::function<void(Rank&)>& work) {
  return post(comm, stream, [&](Group& open) {
    open.collectives.push_back(work);
    if (own_version() >= NCCL_VERSION(2, 22, 0)) open.algorithms.push_back(algorithm);
  });
}

ncclResult_t post_reduction(const void* in, void* out, std::size_t count, bool scatters, ncclDataType_t type,
                            ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  const std::map<ncclRedOp_t, rw_op> ops = {
      {ncclSum, RW_SUM}, {ncclProd, RW_PROD}, {ncclMax, RW_MAX}, {ncclMin, RW_MIN}, {ncclAvg, RW_AVG}};
  if (!types.contains(type) || !ops.contains(op)) return ncclInvalidArgument;
  if (!rw::reduce::is_integer(types.at(type))) ++reduction_count;
  return post_collective(comm, stream, scatters ? kPat : kTree,
                         [=, element = types.at(type), operation = ops.at(op)](Rank& own) {
                           const std::size_t bytes = count * rw::reduce::kTypeBytes[element];
                           std::vector<rw::gpu::Bytes> parts = collect(own, in, bytes, scatters ? bytes : 0);
                           std::reverse(parts.begin(), parts.end());
                           if (out != nullptr)
                             std::memcpy(out, rw::gpu::fold_on_host(parts, element, operation).data(), bytes);
                         });
}

ncclResult_t finish_joining(ncclComm& comm) {
  const Rank& own = *comm.rank;
  if (fake_nccl::behaviour().never_connects || own.shared->arrived < own.ranks) return ncclInProgress;
  const std::set<int> gpus(own.shared->gpus, own.shared->gpus + own.ranks);
  if (std::ssize(gpus) != own.ranks && std::getenv("NCCL_HOSTID") == nullptr) return ncclInvalidUsage;
  comm.is_joining = false;
  return ncclSuccess;
}

/// In progress until the peers have asked for the same connections.
ncclResult_t connect_and_launch(ncclComm& comm, const Group& work) {
  const Rank& own = *comm.rank;
  bool is_connected = true;
  for (const Algorithm algorithm : work.algorithms) {
    own.shared->wants_algorithm[own.rank][algorithm] = true;
    for (int peer = 0; peer < own.ranks; ++peer) is_connected &= own.shared->wants_algorithm[peer][algorithm];
  }
  for (const Message& message : work.messages) {
    own.shared->wants_link[own.rank][message.peer][message.sends] = true;
    is_connected &= own.shared->wants_link[message.peer][own.rank][!message.sends];
  }
  if (!is_connected) return ncclInProgress;
  ++group_count;
  const CUresult launched = fake_cuda::enqueue(work.stream, [rank = comm.rank, work] {
    for (const auto& collective : work.collectives) collective(*rank);
    deliver(*rank, work.messages);
  });
  return launched == CUDA_SUCCESS ? ncclSuccess : ncclUnhandledCudaError;
}

ncclResult_t block_on(ncclComm& comm, const Group& work) {
  ++comm.threads_inside;
  ncclResult_t result = ncclInProgress;
  while ((result = work.joins ? finish_joining(comm) : connect_and_launch(comm, work)) == ncclInProgress &&
         !comm.rank->is_aborted)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  --comm.threads_inside;
  return result == ncclInProgress ? ncclInternalError : result;
}

ncclResult_t free_comm(ncclComm_t comm) {
  if (comm->threads_inside != 0) {
    std::fputs("fake NCCL: a communicator was freed while another thread was inside it\n", stderr);
    std::abort();
  }
  delete comm;
  return ncclSuccess;
}

}  // namespace

fake_nccl::Behaviour& fake_nccl::behaviour() {
  static Behaviour chosen;
  return chosen;
}

int fake_nccl::reductions() { return reduction_count; }
int fake_nccl::groups() { return group_count; }
int fake_nccl::group_threads() { return group_thread_count; }

ncclResult_t ncclGetVersion(int* version) {
  *version = own_version();
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclInvalidUsage  ? "invalid usage"
         : result == ncclRemoteError ? "remote process exited or there was a network error"
                                     : "another error";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  if (std::getenv("FAKE_NCCL_IS_BROKEN") != nullptr) return ncclSystemError;
  const Name name{::getpid(), ::memfd_create("fake-nccl", MFD_CLOEXEC)};
  if (name.file < 0 || ::ftruncate(name.file, sizeof(Shared)) != 0) return ncclSystemError;
  std::memcpy(id->internal, &name, sizeof name);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  return ncclCommInitRankConfig(comm, ranks, id, rank, &config);
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank, ncclConfig_t* config) {
  if (config->magic != 0xCAFEBEEF || rank < 0 || rank >= ranks || ranks > kMaxRanks) return ncclInvalidArgument;
  const char* forced = std::getenv("NCCL_COMM_BLOCKING");
  const bool is_blocking = (forced != nullptr ? std::atoi(forced) : config->blocking) != 0;
  CUdevice gpu = 0;
  if (cuCtxGetDevice(&gpu) != CUDA_SUCCESS) return ncclUnhandledCudaError;
  Name name{};
  std::memcpy(&name, id.internal, sizeof name);
  const std::string path = "/proc/" + std::to_string(name.process) + "/fd/" + std::to_string(name.file);
  const int file = ::open(path.c_str(), O_RDWR | O_CLOEXEC);
  void* shared = ::mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  ::close(file);
  if (shared == MAP_FAILED) return ncclSystemError;

  const auto own = std::make_shared<Rank>();
  own->shared = static_cast<Shared*>(shared);
  own->rank = rank;
  own->ranks = ranks;
  own->shared->gpus[rank] = gpu;
  ++own->shared->arrived;
  *comm = new ncclComm{own, is_blocking};
  ncclGroupStart();
  group_comm = *comm;
  group.joins = true;
  return ncclGroupEnd();
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  *state = fake_nccl::behaviour().has_remote_error ? ncclRemoteError
           : comm->is_joining                      ? finish_joining(*comm)
                                                   : comm->rank->error.load();
  if (comm->in_progress && *state == ncclSuccess) {
    *state = connect_and_launch(*comm, *comm->in_progress);
    if (*state != ncclInProgress) comm->in_progress.reset();
  }
  if (*state == ncclSuccess && own_version() >= NCCL_VERSION(2, 26, 0)) retire_record(*comm);
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  retire_record(*comm);
  comm->rank->is_aborted = true;
  if (group_depth == 0 || own_version() < NCCL_VERSION(2, 22, 0)) return free_comm(comm);
  group_comm = comm;
  group.frees = true;
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  retire_record(*comm);
  return free_comm(comm);
}

ncclResult_t ncclGroupStart() {
  ++group_depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (group_depth == 0) return ncclInvalidUsage;
  if (--group_depth != 0 || group_comm == nullptr) return ncclSuccess;
  ncclComm_t comm = std::exchange(group_comm, nullptr);
  Group work = std::exchange(group, {});
  if (work.frees) return free_comm(comm);
  if (comm->is_blocking) return block_on(*comm, work);
  open_record(*comm);
  ++group_thread_count;
  if (!work.joins) comm->in_progress = std::make_unique<Group>(std::move(work));
  return ncclInProgress;
}

ncclResult_t ncclSend(const void* in, std::size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  if (type != ncclUint8 || peer < 0 || peer >= comm->rank->ranks) return ncclInvalidArgument;
  auto* const data = static_cast<std::byte*>(const_cast<void*>(in));
  return post(comm, stream, [&](Group& open) { open.messages.push_back({true, peer, data, count}); });
}

ncclResult_t ncclRecv(void* out, std::size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  if (type != ncclUint8 || peer < 0 || peer >= comm->rank->ranks) return ncclInvalidArgument;
  auto* const data = static_cast<std::byte*>(out);
  return post(comm, stream, [&](Group& open) { open.messages.push_back({false, peer, data, count}); });
}

ncclResult_t ncclAllGather(const void* in, void* out, std::size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
  const std::size_t bytes = count * bytes_of(type);
  return post_collective(comm, stream, kRing, [=](Rank& own) {
    auto* next = static_cast<std::byte*>(out);
    for (const auto& part : collect(own, in, bytes, 0)) next = std::copy(part.begin(), part.end(), next);
  });
}

ncclResult_t ncclBroadcast(const void* in, void* out, std::size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                           cudaStream_t stream) {
  if (root < 0 || root >= comm->rank->ranks) return ncclInvalidArgument;
  const std::size_t bytes = count * bytes_of(type);
  return post_collective(comm, stream, kRing, [=](Rank& own) {
    std::copy_n(collect(own, own.rank == root ? in : out, bytes, 0)[root].begin(), bytes, static_cast<std::byte*>(out));
  });
}

ncclResult_t ncclAllReduce(const void* in, void* out, std::size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
  return post_reduction(in, out, count, false, type, op, comm, stream);
}

ncclResult_t ncclReduce(const void* in, void* out, std::size_t count, ncclDataType_t type, ncclRedOp_t op, int root,
                        ncclComm_t comm, cudaStream_t stream) {
  return post_reduction(in, root == comm->rank->rank ? out : nullptr, count, false, type, op, comm, stream);
}

ncclResult_t ncclReduceScatter(const void* in, void* out, std::size_t count, ncclDataType_t type, ncclRedOp_t op,
                               ncclComm_t comm, cudaStream_t stream) {
  return post_reduction(in, out, count, true, type, op, comm, stream);
}
