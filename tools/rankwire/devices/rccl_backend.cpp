#include "rankwire/devices/rccl_backend.hpp"

#include <cstring>
#include <set>
#include <tuple>

#include "rankwire/amd/hip_device.hpp"
#include "reduce/types.hpp"

namespace rw::tool::devices {
namespace {

/// Indexed by rw_dtype and by rw_op.
constexpr std::array kRcclTypes = {kRcclF32, kRcclF64, kRcclF16, kRcclBf16, kRcclI8, kRcclU8, kRcclI32, kRcclI64};
constexpr std::array kRcclOps = {kRcclSum, kRcclProd, kRcclMin, kRcclMax, kRcclAvg};

/// RCCL blocks when its queue is full, which would be for ever if a peer had died. This is well short of full.
constexpr int kMaxQueuedCalls = 256;

/// A rank's place in an RCCL communicator. It is plain data, so a thread that is left behind can keep a copy.
struct RankInfo {
  amd::Rccl rccl;
  hipStream_t stream;
  int rank;
  int ranks;
  RcclComm* comm = nullptr;

  Status send(const std::byte* in, std::size_t bytes, int peer) const {
    return RW_AMD(rccl, ncclSend, in, bytes, kRcclU8, peer, comm, stream);
  }

  Status receive(std::byte* out, std::size_t bytes, int peer) const {
    return RW_AMD(rccl, ncclRecv, out, bytes, kRcclU8, peer, comm, stream);
  }

  Status issue(const CollectiveArguments& call) const {
    const auto [collective, in, out, count, own_type, own_op, root] = call;
    const RcclType type = kRcclTypes.at(own_type);
    const RcclOp op = kRcclOps.at(own_op);
    switch (collective) {
      case TimedCollective::kAllReduce: return RW_AMD(rccl, ncclAllReduce, in, out, count, type, op, comm, stream);
      case TimedCollective::kReduce: return RW_AMD(rccl, ncclReduce, in, out, count, type, op, root, comm, stream);
      case TimedCollective::kBroadcast: return RW_AMD(rccl, ncclBroadcast, in, out, count, type, root, comm, stream);
      case TimedCollective::kAllGather: return RW_AMD(rccl, ncclAllGather, in, out, count, type, comm, stream);
      case TimedCollective::kReduceScatter:
        return RW_AMD(rccl, ncclReduceScatter, in, out, count, type, op, comm, stream);
      default: break;
    }
    RW_TRY(rccl.check("ncclGroupStart", rccl.ncclGroupStart()));
    Status queued = exchange_blocks(call);
    const RcclResult ended = rccl.ncclGroupEnd();  // Even after a failure, or the thread stays in the group.
    return queued.ok() ? rccl.check("ncclGroupEnd", ended) : queued;
  }

  /// The collectives that are made of sends and receives.
  Status exchange_blocks(const CollectiveArguments& call) const {
    const std::size_t block = call.count * reduce::kTypeBytes[call.type];
    if (call.collective == TimedCollective::kSendRecv) {
      RW_TRY(send(call.in, block, (rank + 1) % ranks));
      return receive(call.out, block, (rank + ranks - 1) % ranks);
    }
    const auto goes = [&](int from, int to) {
      return call.collective == TimedCollective::kAllToAll ||
             call.root == (call.collective == TimedCollective::kGather ? to : from);
    };
    const TimedTraits& traits = traits_of(call.collective);
    for (int peer = 0; peer < ranks; ++peer) {
      const std::byte* const in = call.in + (traits.in_per_rank ? peer * block : 0);
      std::byte* const out = call.out + (traits.out_per_rank ? peer * block : 0);
      if (peer == rank && in == out) continue;
      if (goes(rank, peer)) RW_TRY(send(in, block, peer));
      if (goes(peer, rank)) RW_TRY(receive(out, block, peer));
    }
    return {};
  }
};

/// Owns a communicator.
struct Session {
  Session(std::shared_ptr<const amd::HipDevice> device, const RankInfo& self) : device(std::move(device)), self(self) {}
  Session(const Session&) = delete;
  ~Session() { close(); }

  /// This also ends the kernels that wait for a peer. ncclCommDestroy would wait for the other ranks.
  void close() {
    if (self.comm != nullptr) device->release([self = self] { self.rccl.ncclCommAbort(self.comm); });
    self.comm = nullptr;
  }

  std::shared_ptr<const amd::HipDevice> device;
  RankInfo self;
};

Status check_alive(const Team& team) { return team.check(rw_comm_check(team.handle())); }

/// RCCL does not say whom it waits for. The library does, if that rank stays away from a barrier too.
Status with_culprit(const Team& team, const Status& failure) {
  if (failure.ok() || !failure.error().ranks.empty()) return failure;
  if (failure.code() != RW_ERROR_TIMEOUT) {
    RW_TRY(check_alive(team));
    return failure;
  }
  Status met = team.barrier();
  if (!met.ok() && met.code() != RW_ERROR_MISMATCH) return met;
  return make_error(RW_ERROR_TIMEOUT, "RCCL is stuck, though every rank is alive: {}", failure.message());
}

Result<std::shared_ptr<Session>> connect(const Team& team, const std::shared_ptr<const amd::HipDevice>& device) {
  RW_ASSIGN(const amd::Rccl rccl, amd::Rccl::load());
  const auto id = std::make_shared<RcclId>();
  if (team.rank() == 0) {
    RW_TRY(device->call_driver("making an RCCL id", [rccl, id] { return RW_AMD(rccl, ncclGetUniqueId, id.get()); }));
  }
  RW_TRY(team.check(rw_broadcast(team.handle(), id.get(), id.get(), sizeof *id, RW_U8, 0, nullptr)));

  const auto self = std::make_shared<RankInfo>(RankInfo{rccl, device->stream(), team.rank(), team.size()});
  const auto join = [self, id] {
    return RW_AMD(self->rccl, ncclCommInitRank, &self->comm, self->ranks, *id, self->rank);
  };
  RW_TRY(
      with_culprit(team, device->call_driver("joining an RCCL communicator", join, [&] { return check_alive(team); })));
  return std::make_shared<Session>(device, *self);
}

class RcclBackend final : public CollectiveBackend {
 public:
  RcclBackend(const Team& team, std::shared_ptr<Session> session) : team_(team), session_(std::move(session)) {}

  Status start(const CollectiveArguments& call) override {
    CollectiveArguments apart = call;
    const bool exchanges =
        call.collective == TimedCollective::kAllToAll || call.collective == TimedCollective::kSendRecv;
    if (exchanges && call.in == call.out) {  // RCCL would receive into what it has yet to send.
      RW_ASSIGN(apart.in, copy_of(call.in, call.count * reduce::kTypeBytes[call.type] *
                                               blocks_of(call.collective, team_.size())));
    }
    return enqueue({static_cast<int>(call.collective), call.count, call.root},
                   [apart](const RankInfo& self) { return self.issue(apart); });
  }

  Status send(const std::byte* in, std::size_t bytes, int peer) override {
    return enqueue({kSend, bytes, peer}, [=](const RankInfo& self) { return self.send(in, bytes, peer); });
  }

  Status receive(std::byte* out, std::size_t bytes, int peer) override {
    return enqueue({kReceive, bytes, peer}, [=](const RankInfo& self) { return self.receive(out, bytes, peer); });
  }

  Status finish() override {
    RW_TRY(check_open());
    queued_ = 0;
    const Status waited = device().wait([this] { return check_health(); });
    return close_if_failed(waited.ok() ? check_health() : waited);
  }

  bool is_exact() const override { return false; }

 private:
  using Shape = std::tuple<int, std::size_t, int>;  ///< A call's kind, its size, and its root or peer.
  static constexpr int kSend = -1;
  static constexpr int kReceive = -2;

  const amd::HipDevice& device() const { return *session_->device; }

  Status check_open() const {
    if (session_->self.comm != nullptr) return {};
    return make_error(RW_ERROR_ABORTED, "the RCCL communicator was closed after a failure");
  }

  Status check_health() const {
    RW_TRY(check_alive(team_));
    const RankInfo& self = session_->self;
    RcclResult state = kRcclSuccess;
    RW_TRY(RW_AMD(self.rccl, ncclCommGetAsyncError, self.comm, &state));
    return self.rccl.check("transfer", state);
  }

  Status close_if_failed(const Status& status) {
    if (!status.ok()) session_->close();
    return with_culprit(team_, status);
  }

  /// RCCL connects to its peers inside the first call of each shape, and blocks until they answer. Repeats only
  /// enqueue, and are made on this thread, so that their time is RCCL's own.
  Status enqueue(const Shape& shape, const auto& call) {
    RW_TRY(check_open());
    if (++queued_ > kMaxQueuedCalls) RW_TRY(finish());
    if (!seen_.insert(shape).second) {
      RW_TRY(device().enter());
      return close_if_failed(call(session_->self));
    }
    const auto has_returned = std::make_shared<std::atomic<bool>>(false);
    const auto first_call = [call, self = session_->self, has_returned] {
      Status status = call(self);
      *has_returned = true;
      return status;
    };
    const Status queued =
        device().call_driver("RCCL connected to its peers", first_call, [&] { return check_alive(team_); });
    if (!*has_returned) session_->self.comm = nullptr;  // It must not be aborted while a thread is inside it.
    return close_if_failed(queued);
  }

  Result<const std::byte*> copy_of(const std::byte* in, std::size_t bytes) {
    if (bytes > scratch_bytes_) {
      RW_TRY(finish());
      RW_ASSIGN(scratch_, device().allocate(bytes));
      scratch_bytes_ = bytes;
    }
    if (bytes > 0) RW_TRY(device().start_copy(scratch_.get(), in, bytes));
    return scratch_.get();
  }

  const Team& team_;
  std::shared_ptr<Session> session_;
  std::set<Shape> seen_;
  int queued_ = 0;
  std::shared_ptr<std::byte> scratch_;
  std::size_t scratch_bytes_ = 0;
};

}  // namespace

Result<std::unique_ptr<CollectiveBackend>> make_rccl_backend(const Team& team,
                                                             const std::shared_ptr<const amd::HipDevice>& device) {
  auto session = std::static_pointer_cast<Session>(team.companion());
  if (!session || session->device != device) {
    RW_ASSIGN(session, connect(team, device));
    team.companion() = session;
  }
  return {std::make_unique<RcclBackend>(team, std::move(session))};
}

}  // namespace rw::tool::devices
