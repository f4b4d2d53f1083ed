#include "rankwire/devices/vendor_backend.hpp"

#include <set>
#include <tuple>

#include "calls/nccl_calls.hpp"
#include "reduce/types.hpp"

namespace rw::tool::devices {
namespace {

/// The library blocks when its queue is full, which would be for ever if a peer had died. This is well short of full.
constexpr int kMaxQueuedCalls = 256;

/// What a team keeps. A thread that is left behind inside the library shares the session, which is thus not freed under
/// it.
struct Communicator {
  /// Ends the kernels that wait for a peer and, where the library allows that, a thread that does.
  void close() {
    if (session && can_interrupt) device->release([closing = session] { closing->close(); });
    session.reset();
  }

  std::shared_ptr<const VendorGpu> device;
  std::shared_ptr<vendor::NcclSession> session;  ///< Null after a failure.
  bool can_interrupt;
};

Status check_alive(const Team& team) { return team.check(rw_comm_check(team.handle())); }

/// The vendor's library does not say whom it waits for. Ours does, if that rank stays away from a barrier too.
Status with_culprit(const Team& team, const VendorGpu& gpu, const Status& failure) {
  if (failure.ok() || !failure.error().ranks.empty()) return failure;
  if (failure.code() != RW_ERROR_TIMEOUT) {
    RW_TRY(check_alive(team));
    return failure;
  }
  if (Status all_came = team.barrier(); !all_came.ok() && all_came.code() != RW_ERROR_MISMATCH) return all_came;
  return make_error(RW_ERROR_TIMEOUT, "{} is stuck, though every rank is alive: {}", gpu.library_name(),
                    failure.message());
}

/// Collective.
Result<vendor::ncclUniqueId> share_id(const Team& team, const VendorGpu& gpu, const vendor::Nccl& library) {
  const auto id = std::make_shared<vendor::ncclUniqueId>();
  const auto make = [library, id] { return RW_NCCL(library, ncclGetUniqueId, id.get()); };
  const Status made =
      team.rank() == 0 ? gpu.call_driver(fmt::format("making an id for {}", gpu.library_name()), make, {}) : Status();
  RW_ASSIGN(const std::vector<Error> failures, team.gather(made.ok() ? Error() : made.error()));
  if (failures[0].code != RW_OK) return failures[0];
  RW_TRY(team.check(rw_broadcast(team.handle(), id.get(), id.get(), sizeof *id, RW_U8, 0, nullptr)));
  return *id;
}

Result<std::shared_ptr<Communicator>> connect(const Team& team, const std::shared_ptr<const VendorGpu>& device,
                                              const VendorGpu::Watch& watch) {
  RW_ASSIGN(const vendor::Nccl library, device->load_library());
  RW_ASSIGN(const vendor::ncclUniqueId id, share_id(team, *device, library));
  // The end of a session aborts its communicator, which may block.
  const auto end_in_time = [device](vendor::NcclSession* done) { device->release([done] { delete done; }); };
  const std::shared_ptr<vendor::NcclSession> session(
      new vendor::NcclSession(library, std::bind_front(&VendorGpu::on_gpu, device)), end_in_time);
  const auto join = [session, id, rank = team.rank(), ranks = team.size(),
                     deadline = Deadline::after(device->timeout())] {
    return session->join_blocking(id, rank, ranks, deadline);
  };
  const Status joined =
      device->call_driver(fmt::format("joining an {} communicator", device->library_name()), join, watch);
  if (joined.ok()) return std::make_shared<Communicator>(Communicator{device, session, library.can_interrupt()});
  session->give_up();
  return joined;
}

class VendorBackend final : public CollectiveBackend {
 public:
  VendorBackend(const Team& team, std::shared_ptr<Communicator> comm) : team_(team), comm_(std::move(comm)) {}

  Status start(const CollectiveArguments& call) override {
    const int rank = team_.rank();
    const int ranks = team_.size();
    calls::Description first;
    first.set(monitor::Signature::of(traits_of(call.collective).kind, call.count, call.type, call.op, call.root),
              call.in, call.out, rank, ranks);
    std::optional<calls::Description> second;
    if (call.collective == TimedCollective::kSendRecv) {
      first.peer = (rank + 1) % ranks;
      second.emplace().set(first.signature.as(algorithms::Collective::kRecv), nullptr, call.out, rank, ranks);
      second->peer = (rank + ranks - 1) % ranks;
    }
    if (calls::swaps_in_place(first) || (second && call.in == call.out)) {
      RW_ASSIGN(first.in, copy_of(call.in, first.in_blocks.total));
    }
    const auto add = [=](vendor::NcclGroup& group) {
      calls::add_to(group, first, rank, ranks);
      if (second) calls::add_to(group, *second, rank, ranks);
    };
    return enqueue({static_cast<int>(call.collective), call.count, call.root}, add,
                   second || !calls::is_native_to_nccl(first));
  }

  Status send(const std::byte* in, std::size_t bytes, int peer) override {
    return enqueue({kSend, bytes, peer}, [=](vendor::NcclGroup& group) { group.send({in, bytes}, peer); });
  }

  Status receive(std::byte* out, std::size_t bytes, int peer) override {
    return enqueue({kReceive, bytes, peer}, [=](vendor::NcclGroup& group) { group.receive({out, bytes}, peer); });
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

  const VendorGpu& device() const { return *comm_->device; }

  Status check_open() const {
    if (comm_->session) return {};
    return make_error(RW_ERROR_ABORTED, "the {} communicator was closed after a failure", device().library_name());
  }

  Status check_health() const {
    RW_TRY(check_alive(team_));
    return comm_->session->check();
  }

  Status close_if_failed(const Status& status) {
    if (!status.ok()) comm_->close();
    return with_culprit(team_, device(), status);
  }

  /// The library connects to its peers inside the first call of each shape, and blocks until they answer. Repeats only
  /// enqueue, and are made on this thread, so that their time is the library's own.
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
    return device().call_driver(fmt::format("{} connected to its peers", device().library_name()), run,
                                [&] { return check_alive(team_); });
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

Result<std::unique_ptr<CollectiveBackend>> make_vendor_backend(const Team& team,
                                                               const std::shared_ptr<const VendorGpu>& gpu) {
  auto comm = std::static_pointer_cast<Communicator>(team.companion());
  if (!comm || comm->device != gpu) {
    const Result<std::shared_ptr<Communicator>> connected = connect(team, gpu, [&] { return check_alive(team); });
    RW_TRY(with_culprit(team, *gpu, connected.status()));
    team.companion() = comm = *connected;
  }
  return {std::make_unique<VendorBackend>(team, std::move(comm))};
}

Status try_vendor_library(const Team& team, const std::shared_ptr<const VendorGpu>& gpu) {
  // Each stage ends while the ranks that failed at once are still waiting for the vote.
  const auto watch = [&] {
    return [&team, limit = gpu->timeout() / 2, start = Clock::now()]() -> Status {
      RW_TRY(check_alive(team));
      return Clock::now() - start < limit
                 ? Status()
                 : make_error(RW_ERROR_TIMEOUT, "it did not answer in {:g} s", to_seconds(limit));
    };
  };
  const auto agree = [&](const Status& own) -> Status {
    RW_ASSIGN(const std::vector<std::string> problems, team.gather(own.message()));
    const auto first = std::ranges::find_if_not(problems, &std::string::empty);
    if (first == problems.end()) return {};
    return make_error(RW_ERROR_UNAVAILABLE, "on rank {}, {}", first - problems.begin(), *first);
  };
  RW_TRY(agree(gpu->load_library().status()));
  const Result<std::shared_ptr<std::byte>> memory = gpu->allocate(1);
  RW_TRY(agree(memory.status()));
  const Result<std::shared_ptr<Communicator>> comm = connect(team, gpu, watch());
  Status tried = agree(comm.status());
  if (tried.ok()) {
    const auto sum = [session = (*comm)->session, stream = gpu->stream(), memory = *memory] {
      return session->call_alone(stream, [&](vendor::NcclGroup& call) {
        call.all_reduce({memory.get(), memory.get(), 1});
      });
    };
    const VendorGpu::Watch in_time = watch();
    const Status enqueued = gpu->call_driver("it connected to its peers", sum, in_time);
    tried = agree(enqueued.ok() ? gpu->wait(in_time) : enqueued);
  }
  if (tried.ok()) {
    team.companion() = *comm;
  } else if (comm.ok()) {
    (*comm)->close();
  }
  return tried;
}

}  // namespace rw::tool::devices
