#include "dropin/session.hpp"

#include <unistd.h>

#include "dropin/real.hpp"
#include "vendor/nccl.hpp"

namespace rw::dropin {
namespace {

using namespace std::chrono_literals;

/// How long a program that asks for errors has to abort, before a held stream ends its process.
constexpr Duration kTimeToAbort = 5s;

/// So many of each direction fit in one launch.
constexpr std::size_t kTransfersPerRound = gpu::kernels::kMaxTransfers / (2 * gpu::kernels::kMaxRanks);

Status check(calls::Checker& checker, calls::Description& call, const Request& request) {
  using enum algorithms::Collective;
  const auto& [kind, in, out, count, type, plain_op, root, factor, stream, launched] = request;
  if (factor) {
    const void* const place = factor->address != nullptr ? static_cast<const void*>(factor->address) : &factor->bits;
    RW_TRY(checker.set_factor(place, factor->type, factor->address != nullptr ? RW_READ_BY_CALL : RW_READ_NOW));
  }
  const rw_op op = factor ? RW_PREMUL_SUM : plain_op;
  switch (kind) {
    case kAllReduce: return checker.all_reduce(call, in, out, count, type, op);
    case kReduce: return checker.reduce(call, in, out, count, type, op, root);
    case kReduceScatter: return checker.reduce_scatter(call, in, out, count, type, op);
    case kBroadcast: return checker.broadcast(call, in, out, count, type, root);
    case kAllGather: return checker.all_gather(call, in, out, count, type);
    case kAllToAll: return checker.all_to_all(call, in, out, count, type);
    case kGather: return checker.gather(call, in, out, count, type, root);
    case kScatter: return checker.scatter(call, in, out, count, type, root);
    case kSend: return checker.send(call, in, count, type, root);
    default: return checker.recv(call, out, count, type, root);
  }
}

}  // namespace

Session::Session(std::unique_ptr<comm::Communicator> communicator, const Settings& settings)
    : settings_(with_hold(settings)),
      communicator_(std::move(communicator)),
      sentinel_(communicator_->monitor()),
      device_(*communicator_, settings_) {}

Settings Session::with_hold(Settings settings) {
  settings.stream_hold = {this, [](void* self, const char* message) { static_cast<Session*>(self)->hold(message); }};
  return settings;
}

Status Session::start_gpu() {
  const bool is_needed = settings_.callers_nccl == 0 || settings_.reduction == Reduction::kExact;
  const bool could_help = communicator_->size() <= gpu::kernels::kMaxRanks && settings_.transport != Transport::kNccl;
  if (is_needed && settings_.device.kind == DeviceKind::kCpu)
    return invalid_argument("RANKWIRE_DEVICE is cpu, and NCCL cannot run these calls in our place");
  if (!is_needed && !could_help) return {};
  Status started = device_.start_if_named();
  // With no NCCL the sends are ours, and two ranks may go on with those after a third has ended.
  if (started.ok() && settings_.callers_nccl == 0) monitor().tolerate_deaths();
  if (started.ok() || is_needed) return started;
  if (communicator_->rank() == 0) {
    Log{settings_.log}.write(started.code() == RW_ERROR_UNAVAILABLE ? LogLevel::kInfo : LogLevel::kWarn,
                             fmt::format("NCCL runs every call of {}: {}", monitor().name(), started.message()));
  }
  return {};
}

bool Session::takes(const Request& request) const {
  const comm::device::DeviceRank* const gpu = device_.started();
  if (gpu == nullptr) return false;
  if (!gpu->routes().leaves_calls_to_caller) return true;
  // NCCL buffers small sends, and programs rely on that without knowing it.
  if (algorithms::is_point_to_point(request.kind)) return false;
  const algorithms::CollectiveTraits& traits = algorithms::traits_of(request.kind);
  const bool is_integer = reduce::is_integer(request.type);
  if (traits.has_op && !is_integer && settings_.reduction == Reduction::kExact) return true;
  // NCCL's fp8 saturates, and its integer average wraps. A factor would cost us a second kernel.
  if (request.factor || !vendor::nccl_has(request.type, request.op) || (is_integer && request.op == RW_AVG))
    return false;
  const std::size_t blocks = traits.in_per_rank || traits.out_per_rank ? communicator_->size() : 1;
  return gpu->routes().limits.keeps(request.kind, request.count * reduce::kTypeBytes[request.type] * blocks);
}

void Session::record_passed_on(const Request& request) {
  const std::lock_guard lock(mutex_);
  if (algorithms::is_point_to_point(request.kind)) return sentinel_.count_transfer(request.kind, request.root);
  monitor().log().record(monitor::Signature::of(request.kind, request.count, request.type, request.op, request.root));
  sentinel_.count_collective();
  if (comm::device::DeviceRank* const gpu = device_.started()) gpu->count_passed_on();
}

Result<gpu::kernels::DeviceCall> Session::describe(const Request& request) {
  const std::lock_guard lock(mutex_);
  calls::Description call;
  const Status checked = check(communicator_->checker(), call, request);
  if (checked.ok()) return gpu::kernels::DeviceCall(call, communicator_->size());
  if (!algorithms::is_point_to_point(request.kind)) monitor().record_refusal(checked.message());
  return checked;
}

Status Session::enqueue_collective(gpu::kernels::DeviceCall& call, void* stream, void* launched) {
  const std::lock_guard lock(mutex_);
  const Status enqueued = monitor().has_failed() ? monitor().failure() : device_.started()->enqueue({&call, 1}, stream);
  if (!enqueued.ok() && !monitor().has_failed()) monitor().record_refusal(enqueued.message());
  RW_TRY(enqueued);
  if (device_.started()->routes().leaves_calls_to_caller) sentinel_.count_collective();
  return launched != nullptr ? device_.started()->record(launched, stream) : Status();
}

Status Session::enqueue_transfers(std::vector<gpu::kernels::DeviceCall> calls, std::span<void* const> streams) {
  const std::lock_guard lock(mutex_);
  if (monitor().has_failed()) return monitor().failure();
  comm::device::DeviceRank& gpu = *device_.started();
  // Both ends count a direction's transfers alike, so each round is matched by the peer's same round.
  std::vector<std::vector<gpu::kernels::DeviceCall>> rounds;
  std::map<int, std::size_t> counts;
  const bool fits = calls.size() <= gpu::kernels::kMaxTransfers;
  for (gpu::kernels::DeviceCall& call : calls) {
    const std::size_t round = fits ? 0 : counts[algorithms::line_of(call.kind(), call.peer)]++ / kTransfersPerRound;
    rounds.resize(std::max(rounds.size(), round + 1));
    rounds[round].push_back(std::move(call));
  }
  for (void* const other : streams.subspan(1)) RW_TRY(gpu.join(other));
  for (std::vector<gpu::kernels::DeviceCall>& round : rounds) RW_TRY(gpu.enqueue(round, streams[0]));
  for (void* const other : streams.subspan(1)) RW_TRY(gpu.join(other));
  return {};
}

Status Session::async_error() {
  is_asked_for_errors_ = true;
  const bool is_doomed = has_failed_a_call_ || settings_.callers_nccl == 0;
  return is_doomed && monitor().has_failed() ? monitor().failure() : Status();
}

void Session::finish() {
  if (comm::device::DeviceRank* const gpu = device_.started()) gpu->becomes_idle(2 * settings_.timeout);
}

void Session::release(Duration grace) {
  is_released_ = true;
  sentinel_.fall_silent();
  comm::device::DeviceRank* const gpu = device_.started();
  if (gpu == nullptr || monitor().has_failed() || gpu->becomes_idle(grace)) return;
  abort("gave up its communicator with calls unfinished");
}

void Session::abort(std::string_view deed) const {
  const int rank = communicator_->rank();
  monitor().fail({RW_ERROR_ABORTED, fmt::format("rank {} {}", monitor().numbers()(rank), deed), {rank}});
}

/// The stream goes on when this returns.
void Session::hold(const char* message) {
  has_failed_a_call_ = true;
  if (is_asked_for_errors_) sentinel_.tell_failure();
  for (const Deadline deadline = Deadline::after(kTimeToAbort);
       is_asked_for_errors_ && !is_released_ && !deadline.passed();)
    std::this_thread::sleep_for(1ms);
  if (is_released_) return;
  Log{LogLevel::kWarn}.write(
      LogLevel::kWarn,
      fmt::format("{}. This process ends, since it would compute on the output of a call that failed", message));
  ::_exit(1);
}

}  // namespace rw::dropin
