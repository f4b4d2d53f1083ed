// RCCL's blocking communicator, kept to deadlines from outside.

#include <set>
#include <tuple>

#include "rankwire/devices/vendor_accelerators.hpp"
#include "reduce/types.hpp"

namespace rw::tool::devices {
namespace {

/// RCCL blocks when its queue is full, which would be for ever if a peer had died. This is well short of full.
constexpr int kMaxQueuedCalls = 256;

/// What a team keeps. A thread that is left behind inside RCCL shares the session, which is thus not aborted under it.
struct Communicator {
  std::shared_ptr<const amd::HipDevice> device;
  std::shared_ptr<vendor::NcclSession> session;  ///< Null after a failure.
};

void add_collective(vendor::NcclGroup& rccl, const CollectiveArguments& call, int rank, int ranks) {
  const vendor::NcclGroup::Operands operands = {call.in, call.out, call.count, call.type, call.op, call.root};
  switch (call.collective) {
    case TimedCollective::kAllReduce: return rccl.all_reduce(operands);
    case TimedCollective::kReduce: return rccl.reduce(operands);
    case TimedCollective::kBroadcast: return rccl.broadcast(operands);
    case TimedCollective::kAllGather: return rccl.all_gather(operands);
    case TimedCollective::kReduceScatter: return rccl.reduce_scatter(operands);
    default: break;
  }
  const TimedTraits& traits = traits_of(call.collective);
  const std::size_t block = call.count * reduce::kTypeBytes[call.type];
  const auto in = [&](int peer) { return call.in + (traits.in_per_rank ? peer * block : 0); };
  const auto out = [&](int peer) { return call.out + (traits.out_per_rank ? peer * block : 0); };
  const auto bytes = [&](int from, int to) -> std::size_t {
    if (from == to && in(rank) == out(rank)) return 0;
    if (call.collective == TimedCollective::kSendRecv) return to == (from + 1) % ranks ? block : 0;
    return !traits.has_root || call.root == (call.collective == TimedCollective::kGather ? to : from) ? block : 0;
  };
  rccl.exchange(
      ranks, [&](int peer) { return std::span(in(peer), bytes(rank, peer)); },
      [&](int peer) { return std::span(out(peer), bytes(peer, rank)); });
}

Status check_alive(const Team& team) { return team.check(rw_comm_check(team.handle())); }

/// RCCL does not say whom it waits for. The library does, if that rank stays away from a barrier too.
Status with_culprit(const Team& team, const Status& failure) {
  if (failure.ok() || !failure.error().ranks.empty()) return failure;
  if (failure.code() != RW_ERROR_TIMEOUT) {
    RW_TRY(check_alive(team));
    return failure;
  }
  if (Status all_came = team.barrier(); !all_came.ok() && all_came.code() != RW_ERROR_MISMATCH) return all_came;
  return make_error(RW_ERROR_TIMEOUT, "RCCL is stuck, though every rank is alive: {}", failure.message());
}

Result<std::shared_ptr<Communicator>> connect(const Team& team, const std::shared_ptr<const amd::HipDevice>& device) {
  RW_ASSIGN(const vendor::Nccl rccl, amd::load_rccl());
  const auto id = std::make_shared<vendor::ncclUniqueId>();
  if (team.rank() == 0) {
    RW_TRY(device->call_driver("making an RCCL id", [rccl, id] { return RW_NCCL(rccl, ncclGetUniqueId, id.get()); }));
  }
  RW_TRY(team.check(rw_broadcast(team.handle(), id.get(), id.get(), sizeof *id, RW_U8, 0, nullptr)));

  const auto on_gpu = [device](const auto& calls) -> Status {
    RW_TRY(device->enter());
    return calls();
  };
  // The end of a session aborts its communicator, which may block.
  const auto end_in_time = [device](vendor::NcclSession* done) { device->release([done] { delete done; }); };
  const std::shared_ptr<vendor::NcclSession> session(new vendor::NcclSession(rccl, on_gpu), end_in_time);
  const auto join = [session, id, rank = team.rank(), ranks = team.size()] {
    return session->join_blocking(*id, rank, ranks);
  };
  RW_TRY(
      with_culprit(team, device->call_driver("joining an RCCL communicator", join, [&] { return check_alive(team); })));
  return std::make_shared<Communicator>(Communicator{device, session});
}

class RcclBackend final : public CollectiveBackend {
 public:
  RcclBackend(const Team& team, std::shared_ptr<Communicator> comm) : team_(team), comm_(std::move(comm)) {}

  Status start(const CollectiveArguments& call) override {
    CollectiveArguments apart = call;
    const bool exchanges =
        call.collective == TimedCollective::kAllToAll || call.collective == TimedCollective::kSendRecv;
    if (exchanges && call.in == call.out) {  // RCCL would receive into what it has yet to send.
      RW_ASSIGN(apart.in, copy_of(call.in, call.count * reduce::kTypeBytes[call.type] *
                                               blocks_of(call.collective, team_.size())));
    }
    return enqueue(
        {static_cast<int>(call.collective), call.count, call.root},
        [apart, rank = team_.rank(), ranks = team_.size()](vendor::NcclGroup& rccl) {
          add_collective(rccl, apart, rank, ranks);
        },
        exchanges || call.collective == TimedCollective::kGather || call.collective == TimedCollective::kScatter);
  }

  Status send(const std::byte* in, std::size_t bytes, int peer) override {
    return enqueue({kSend, bytes, peer}, [=](vendor::NcclGroup& rccl) { rccl.send({in, bytes}, peer); });
  }

  Status receive(std::byte* out, std::size_t bytes, int peer) override {
    return enqueue({kReceive, bytes, peer}, [=](vendor::NcclGroup& rccl) { rccl.receive({out, bytes}, peer); });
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

  const amd::HipDevice& device() const { return *comm_->device; }

  Status check_open() const {
    if (comm_->session) return {};
    return make_error(RW_ERROR_ABORTED, "the RCCL communicator was closed after a failure");
  }

  Status check_health() const {
    RW_TRY(check_alive(team_));
    return comm_->session->check();
  }

  Status close_if_failed(const Status& status) {
    if (!status.ok()) comm_->session.reset();  // This also ends the kernels that wait for a peer.
    return with_culprit(team_, status);
  }

  /// RCCL connects to its peers inside the first call of each shape, and blocks until they answer. Repeats only
  /// enqueue, and are made on this thread, so that their time is RCCL's own.
  Status enqueue(const Shape& shape, const auto& call, bool is_group = false) {
    RW_TRY(check_open());
    if (++queued_ > kMaxQueuedCalls) RW_TRY(finish());
    return close_if_failed(issue(call, is_group, seen_.insert(shape).second));
  }

  Status issue(const auto& calls, bool is_group, bool is_first) const {
    const auto run = [calls, is_group, session = comm_->session, stream = device().stream(),
                      timeout = device().timeout()] {
      if (!is_group) return session->call_alone(stream, std::cref(calls));
      return session->group(stream, Deadline::after(timeout), std::cref(calls));
    };
    if (!is_first) return run();
    return device().call_driver("RCCL connected to its peers", run, [&] { return check_alive(team_); });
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
  std::shared_ptr<Communicator> comm_;
  std::set<Shape> seen_;
  int queued_ = 0;
  std::shared_ptr<std::byte> scratch_;
  std::size_t scratch_bytes_ = 0;
};

}  // namespace

Result<std::unique_ptr<CollectiveBackend>> make_rccl_backend(const Team& team,
                                                             const std::shared_ptr<const amd::HipDevice>& device) {
  auto comm = std::static_pointer_cast<Communicator>(team.companion());
  if (!comm || comm->device != device) {
    RW_ASSIGN(comm, connect(team, device));
    team.companion() = comm;
  }
  return {std::make_unique<RcclBackend>(team, std::move(comm))};
}

}  // namespace rw::tool::devices
