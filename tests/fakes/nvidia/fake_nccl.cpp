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

struct Name {
  pid_t process;
  int file;
};

/// A rank's part in a split. The first member's memory becomes the child's.
struct Split {
  int color;
  int key;
  Name memory;
  std::atomic<int> number;
};

/// The memory that the unique id names.
struct Shared {
  Split splits[2][kMaxRanks];  ///< Used in turn.
  std::atomic<bool> wants_algorithm[kMaxRanks][kAlgorithms];
  std::atomic<bool> wants_link[kMaxRanks][kMaxRanks][2];  ///< By rank, peer and whether it sends.
  std::atomic<int> arrived;
  int gpus[kMaxRanks];
  Pipe pipes[kMaxRanks][kMaxRanks];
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
  std::function<ncclResult_t()> split = {};  ///< In progress until the child has started.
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
  bool is_idle = std::getenv("FAKE_NCCL_IS_IDLE") != nullptr;
  int splits = 0;
  std::map<int, rw::gpu::Bytes> factors = {};
  std::atomic<int> threads_inside = 0;
  std::unique_ptr<Group> in_progress = {};
  std::optional<std::weak_ptr<int>> record = {};  ///< NCCL's `groupJob`. It expires with the thread that holds it.
};

namespace {

thread_local int group_depth = 0;
thread_local std::vector<std::pair<ncclComm_t, Group>> open_groups;

Group& group_of(ncclComm_t comm) {
  const auto found = std::ranges::find(open_groups, comm, &std::pair<ncclComm_t, Group>::first);
  return found != open_groups.end() ? found->second : open_groups.emplace_back(comm, Group()).second;
}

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
  if (comm->is_joining || comm->in_progress) return ncclInvalidUsage;
  retire_record(*comm);
  ncclGroupStart();
  group_of(comm).stream = stream;
  add(group_of(comm));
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
  const bool has_factor = comm->factors.contains(op);
  if (!types.contains(type) || !(has_factor || ops.contains(op))) return ncclInvalidArgument;
  const rw::gpu::Bytes factor = has_factor ? comm->factors[op] : rw::gpu::Bytes();
  if (!rw::reduce::is_integer(types.at(type))) ++reduction_count;
  return post_collective(
      comm, stream, scatters ? kPat : kTree,
      [=, element = types.at(type), operation = has_factor ? RW_SUM : ops.at(op)](Rank& own) {
        const std::size_t bytes = count * rw::reduce::kTypeBytes[element];
        const auto* const first = static_cast<const std::byte*>(in);
        std::vector<rw::gpu::Bytes> own_part = {{first, first + bytes * (scatters ? own.ranks : 1)}, {}};
        while (has_factor && own_part[1].size() < own_part[0].size())
          own_part[1].insert(own_part[1].end(), factor.begin(), factor.end());
        if (has_factor) own_part[0] = rw::gpu::fold_on_host(own_part, element, RW_PROD);
        std::vector<rw::gpu::Bytes> parts = collect(own, own_part[0].data(), bytes, scatters ? bytes : 0);
        std::reverse(parts.begin(), parts.end());
        if (out != nullptr) std::memcpy(out, rw::gpu::fold_on_host(parts, element, operation).data(), bytes);
      });
}

/// Block p goes to each rank p, and comes from each. Only `from` sends and only `to` receives, unless that is negative.
ncclResult_t post_blocks(const void* in, void* out, std::size_t bytes, int from, int to, ncclComm_t comm,
                         cudaStream_t stream) {
  const auto moves = [=](int sender, int receiver) {
    return (from < 0 || sender == from) && (to < 0 || receiver == to);
  };
  return post(comm, stream, [&](Group& open) {
    for (int own = comm->rank->rank, peer = 0; peer < comm->rank->ranks; ++peer) {
      if (moves(own, peer))
        open.messages.push_back(
            {true, peer, static_cast<std::byte*>(const_cast<void*>(in)) + (to < 0 ? peer * bytes : 0), bytes});
      if (moves(peer, own))
        open.messages.push_back({false, peer, static_cast<std::byte*>(out) + (from < 0 ? peer * bytes : 0), bytes});
    }
  });
}

ncclResult_t finish_joining(ncclComm& comm) {
  const Rank& own = *comm.rank;
  if (std::getenv("FAKE_NCCL_CANNOT_REACH_ROOT") != nullptr) return ncclSystemError;
  if (fake_nccl::behaviour().never_connects || own.shared->arrived < own.ranks) return ncclInProgress;
  const std::set<int> gpus(own.shared->gpus, own.shared->gpus + own.ranks);
  if (std::ssize(gpus) != own.ranks && std::getenv("NCCL_HOSTID") == nullptr) return ncclInvalidUsage;
  comm.is_joining = false;
  return ncclSuccess;
}

/// In progress until the peers have asked for the same connections.
ncclResult_t connect_and_launch(ncclComm& comm, const Group& work) {
  if (work.split) return work.split();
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
  CUcontext context = nullptr;
  cuDevicePrimaryCtxRetain(&context, own.shared->gpus[own.rank]);
  cuCtxPushCurrent(context);
  const CUresult launched = fake_cuda::enqueue(work.stream, [rank = comm.rank, work] {
    for (const auto& collective : work.collectives) collective(*rank);
    deliver(*rank, work.messages);
  });
  cuCtxPopCurrent(&context);
  cuDevicePrimaryCtxRelease(own.shared->gpus[own.rank]);
  return launched == CUDA_SUCCESS ? ncclSuccess : ncclUnhandledCudaError;
}

/// The communicators of a group progress together.
ncclResult_t block_on(std::vector<std::pair<ncclComm_t, Group>> groups) {
  ncclResult_t outcome = ncclSuccess;
  for (const auto& [comm, work] : groups) ++comm->threads_inside;
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
    std::erase_if(groups, [&](const auto& group) {
      const auto& [comm, work] = group;
      const ncclResult_t result = work.joins ? finish_joining(*comm) : connect_and_launch(*comm, work);
      if (result == ncclInProgress && !comm->rank->is_aborted) return false;
      if (result != ncclSuccess) outcome = result == ncclInProgress ? ncclInternalError : result;
      --comm->threads_inside;
      return true;
    });
    if (groups.empty()) return outcome;
  }
}

Name make_memory() {
  const Name name{::getpid(), ::memfd_create("fake-nccl", MFD_CLOEXEC)};
  return ::ftruncate(name.file, sizeof(Shared)) == 0 ? name : Name{0, -1};
}

/// Null if there is no such memory.
ncclComm_t open_comm(Name name, int rank, int ranks, int gpu, bool is_blocking) {
  const std::string path = "/proc/" + std::to_string(name.process) + "/fd/" + std::to_string(name.file);
  const int file = ::open(path.c_str(), O_RDWR | O_CLOEXEC);
  void* shared = ::mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  ::close(file);
  if (shared == MAP_FAILED) return nullptr;
  const auto own = std::make_shared<Rank>();
  own->shared = static_cast<Shared*>(shared);
  own->rank = rank;
  own->ranks = ranks;
  own->shared->gpus[rank] = gpu;
  return new ncclComm{own, is_blocking};
}

/// Gives the child's handle only once that has started.
ncclResult_t advance_split(const ncclComm& parent, ncclComm_t& made, ncclComm_t* child) {
  const Rank& own = *parent.rank;
  const Split* const splits = own.shared->splits[parent.splits % 2];
  if (made == nullptr) {
    std::vector<int> members;
    for (int rank = 0; rank < own.ranks; ++rank) {
      if (splits[rank].number != parent.splits) return ncclInProgress;
      if (splits[rank].color == splits[own.rank].color) members.push_back(rank);
    }
    if (splits[own.rank].color == NCCL_SPLIT_NOCOLOR) return ncclSuccess;
    std::ranges::stable_sort(members, {}, [&](int rank) { return splits[rank].key; });
    made = open_comm(splits[members[0]].memory, std::ranges::find(members, own.rank) - members.begin(),
                     std::ssize(members), own.shared->gpus[own.rank], parent.is_blocking);
    ++made->rank->shared->arrived;
  }
  const ncclResult_t result = finish_joining(*made);
  if (result == ncclSuccess) *child = made;
  return result;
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
  static Behaviour chosen{.never_connects = std::getenv("FAKE_NCCL_NEVER_CONNECTS") != nullptr};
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
  const Name name = make_memory();
  if (name.file < 0) return ncclSystemError;
  *id = {};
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
  *comm = open_comm(name, rank, ranks, gpu, is_blocking);
  if (*comm == nullptr) return ncclSystemError;
  ncclGroupStart();
  group_of(*comm).joins = true;
  return ncclGroupEnd();
}

ncclResult_t ncclCommInitAll(ncclComm_t* comms, int ranks, const int* gpus) {
  const Name name = make_memory();
  ncclGroupStart();
  for (int rank = 0; rank < ranks; ++rank) {
    comms[rank] = open_comm(name, rank, ranks, gpus != nullptr ? gpus[rank] : rank, true);
    group_of(comms[rank]).joins = true;
  }
  return ncclGroupEnd();
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* child, ncclConfig_t* /*config*/) {
  *child = nullptr;
  return post(comm, nullptr, [&](Group& open) {
    Split& own = comm->rank->shared->splits[++comm->splits % 2][comm->rank->rank];
    own.color = color;
    own.key = key;
    own.memory = make_memory();
    own.number = comm->splits;
    open.split = [=, made = ncclComm_t()]() mutable { return advance_split(*comm, made, child); };
  });
}

/// As the real one where every rank but this is excluded.
ncclResult_t ncclCommShrink(ncclComm_t comm, int* /*excluded*/, int count, ncclComm_t* smaller,
                            ncclConfig_t* /*config*/, int /*flags*/) {
  return count == comm->rank->ranks - 1 ? ncclCommInitAll(smaller, 1, comm->rank->shared->gpus + comm->rank->rank)
                                        : ncclInvalidArgument;
}

ncclResult_t ncclCommCount(ncclComm_t comm, int* count) {
  *count = comm->rank->ranks;
  return ncclSuccess;
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) {
  *rank = comm->rank->rank;
  return ncclSuccess;
}

/// The real one reads a factor in device memory later, and also mixes the handle into the number.
ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t* op, void* scalar, ncclDataType_t type,
                                      ncclScalarResidence_t /*residence*/, ncclComm_t comm) {
  int number = 0x1234;
  const auto* const first = static_cast<const std::byte*>(scalar);
  while (!comm->factors.try_emplace(number, first, first + bytes_of(type)).second) ++number;
  *op = static_cast<ncclRedOp_t>(number);
  return ncclSuccess;
}

ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm) {
  return comm->factors.erase(op) != 0 ? ncclSuccess : ncclInvalidArgument;
}

const char* ncclGetLastError(ncclComm_t /*comm*/) {
  return fake_nccl::behaviour().has_remote_error ? "socket closed" : "";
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
  group_of(comm).frees = true;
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
  if (--group_depth != 0) return ncclSuccess;
  std::vector<std::pair<ncclComm_t, Group>> blocking;
  ncclResult_t result = ncclSuccess;
  for (auto& [comm, work] : std::exchange(open_groups, {})) {
    if (work.joins) ++comm->rank->shared->arrived;
    if (work.frees) {
      free_comm(comm);
    } else if (comm->is_blocking) {
      blocking.emplace_back(comm, std::move(work));
    } else {
      open_record(*comm);
      ++group_thread_count;
      if (!work.joins) comm->in_progress = std::make_unique<Group>(std::move(work));
      result = ncclInProgress;
    }
  }
  return blocking.empty() ? result : block_on(std::move(blocking));
}

ncclResult_t ncclSend(const void* in, std::size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  if (!types.contains(type) || peer < 0 || peer >= comm->rank->ranks) return ncclInvalidArgument;
  auto* const data = static_cast<std::byte*>(const_cast<void*>(in));
  return post(comm, stream, [&](Group& open) { open.messages.push_back({true, peer, data, count * bytes_of(type)}); });
}

ncclResult_t ncclRecv(void* out, std::size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  if (!types.contains(type) || peer < 0 || peer >= comm->rank->ranks) return ncclInvalidArgument;
  auto* const data = static_cast<std::byte*>(out);
  return post(comm, stream, [&](Group& open) { open.messages.push_back({false, peer, data, count * bytes_of(type)}); });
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

ncclResult_t ncclAlltoAll(const void* in, void* out, std::size_t count, ncclDataType_t type, ncclComm_t comm,
                          cudaStream_t stream) {
  return post_blocks(in, out, count * bytes_of(type), -1, -1, comm, stream);
}

ncclResult_t ncclGather(const void* in, void* out, std::size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                        cudaStream_t stream) {
  return post_blocks(in, out, count * bytes_of(type), -1, root, comm, stream);
}

ncclResult_t ncclScatter(const void* in, void* out, std::size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                         cudaStream_t stream) {
  return post_blocks(in, out, count * bytes_of(type), root, -1, comm, stream);
}

ncclResult_t ncclBcast(void* buffer, std::size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                       cudaStream_t stream) {
  return ncclBroadcast(buffer, buffer, count, type, root, comm, stream);
}

ncclResult_t ncclAllReduce(const void* in, void* out, std::size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
  if (comm->is_idle) return ncclSuccess;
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
