#include "comm/connections/rail_trial.hpp"

#include <cstring>
#include <numeric>

#include "comm/connections/job_context.hpp"
#include "monitor/monitor.hpp"
#include "transport/verbs/link.hpp"
#include "util/digest.hpp"

namespace rw::comm::connections {
namespace {

using namespace std::chrono_literals;

constexpr Duration kWarmUp = 25ms;  ///< For TCP's slow start, and for a shaper's burst.
constexpr Duration kTimed = 80ms;
constexpr Duration kBetweenLooks = 20ms;

/// A slow rail is timed for longer, until the size of its packets no longer shows in the rate.
constexpr std::uint64_t kMinBytes = 1 << 20;
constexpr Duration kMaxTimed = 1s;

/// An endless run of bytes. Its period is a prime, so a block that lands in another's place does not match.
class Tape {
 public:
  static constexpr std::size_t kPeriod = 262139;

  static constexpr std::size_t kBytes = 2 * kPeriod + 64;

  /// `memory` has kBytes.
  Tape(Mapping memory, std::uint64_t seed) : memory_(std::move(memory)) {
    for (std::size_t at = 0; at < kPeriod; at += sizeof seed) {
      const std::uint64_t word = mix(seed, at);
      std::memcpy(memory_.data() + at, &word, sizeof word);
    }
    for (std::size_t at = kPeriod; at < kBytes; ++at) memory_.data()[at] = memory_.data()[at - kPeriod];
  }

  /// The bytes from `position` on, for a period or a block.
  std::byte* at(std::uint64_t position) const { return memory_.data() + position % kPeriod; }

  std::uint64_t count_wrong(const std::byte* arrived, std::uint64_t position, std::size_t count) const {
    if (std::memcmp(arrived, at(position), count) == 0) return 0;
    return std::transform_reduce(arrived, arrived + count, at(position), std::uint64_t{0}, std::plus(),
                                 std::not_equal_to());
  }

 private:
  Mapping memory_;
};

static_assert(Tape::kPeriod + kRailTrialBlockBytes <= Tape::kBytes);

/// One end of a trial. It moves the tape, and keeps count of the time that it was not needed for that.
class TrialEnd {
 public:
  TrialEnd(transport::Stream& stream, const Tape& tape, bool is_crowded)
      : stream_(stream), tape_(tape), spins_(stream.is_cheap_to_poll() && !is_crowded) {}
  virtual ~TrialEnd() = default;

  /// Each gives the number of bytes that it moved.
  virtual std::size_t send(std::uint64_t position) = 0;
  virtual std::size_t receive(std::uint64_t position, std::uint64_t& wrong) = 0;
  virtual std::string why_closed() = 0;

  /// After a try that began at `since` and moved nothing.
  void wait(Clock::time_point since, bool sends) {
    if (!spins_) sleep(sends);
    spare_ += Clock::now() - since;
  }

  bool is_broken() const { return stream_.is_broken(); }
  std::string describe_failure() const {
    return stream_.is_broken() || stream_.is_cut({}) ? stream_.describe_failure() : "";
  }
  double busy_share() const { return 1 - to_seconds(spare_) / to_seconds(Clock::now() - start_); }

 protected:
  virtual void sleep(bool sends) = 0;

  transport::Stream& stream_;
  const Tape& tape_;
  const bool spins_;
  const Clock::time_point start_ = Clock::now();
  Duration spare_ = {};
};

class StreamEnd final : public TrialEnd {
 public:
  using TrialEnd::TrialEnd;

  std::size_t send(std::uint64_t position) override {
    const iovec rest{tape_.at(position), piece_bytes_};
    return stream_.write({&rest, 1});
  }

  std::size_t receive(std::uint64_t position, std::uint64_t& wrong) override {
    const std::size_t count = stream_.read(arrived_);
    wrong += tape_.count_wrong(arrived_.data(), position, count);
    return count;
  }

  std::string why_closed() override { return stream_.why_closed(); }

 private:
  void sleep(bool sends) override {
    std::vector<pollfd> events;
    if (stream_.watch({.read = true, .write = sends}, events)) wait_for(events, Deadline::after(kBetweenLooks));
  }

  /// A verbs stream's ring must hold several pieces, or the two copies and the wire would take turns.
  const std::size_t piece_bytes_ = stream_.is_cheap_to_poll() ? 32 * 1024 : Tape::kPeriod;
  std::vector<std::byte> arrived_ = std::vector<std::byte>(piece_bytes_);
};

/// The NIC writes blocks straight from the tape into the receiver's arena, so the CPUs do not limit the rate. No core
/// can check 400 Gb/s. So a block is checked whole if the receiver has the time, and otherwise in one sample.
class LinkEnd final : public TrialEnd {
 public:
  LinkEnd(transport::Stream& stream, const Tape& tape, bool is_crowded, std::unique_ptr<transport::Link> link)
      : TrialEnd(stream, tape, is_crowded), memory_({tape.at(0), Tape::kBytes}), link_(std::move(link)) {}

  std::size_t send(std::uint64_t position) override {
    const std::uint64_t block = position / kRailTrialBlockBytes;
    link_->progress(nullptr);
    if (block - link_->signal(kCreditOffset) >= kRailTrialBlocks) return 0;
    const std::optional<transport::Grant> source = link_->grant(memory_);
    link_->place({signal_offset(block), block + 1, {}, block_offset(block), tape_.at(position), kRailTrialBlockBytes},
                 source ? &*source : nullptr, nullptr);
    return kRailTrialBlockBytes;
  }

  std::size_t receive(std::uint64_t position, std::uint64_t& wrong) override {
    constexpr std::size_t kSampleBytes = 8192;
    const std::uint64_t block = position / kRailTrialBlockBytes;
    link_->progress(nullptr);
    if (!has_arrived(block)) return 0;
    const auto check = [&](std::size_t sample) {
      const std::size_t offset = (block + sample) * kSampleBytes % kRailTrialBlockBytes;
      wrong += tape_.count_wrong(link_->arena().data() + block_offset(block) + offset, position + offset, kSampleBytes);
    };
    check(0);
    const Clock::time_point sampled = Clock::now();
    for (std::size_t sample = 1; sample < kRailTrialBlockBytes / kSampleBytes && !has_arrived(block + 1); ++sample)
      check(sample);
    spare_ += Clock::now() - sampled;
    link_->put({kCreditOffset, block + 1});
    return kRailTrialBlockBytes;
  }

  std::string why_closed() override { return link_->why_closed(); }

 private:
  // The arena starts with the credit and the blocks' signals.
  static constexpr std::size_t kCreditOffset = 0;
  static std::size_t signal_offset(std::uint64_t block) { return (1 + block % kRailTrialBlocks) * kCacheLineBytes; }
  static std::size_t block_offset(std::uint64_t block) { return (1 + block % kRailTrialBlocks) * kRailTrialBlockBytes; }

  bool has_arrived(std::uint64_t block) const { return link_->signal(signal_offset(block)) == block + 1; }
  void sleep(bool /*sends*/) override { std::this_thread::yield(); }  // A sleep would outlast the blocks in flight.

  transport::Registration memory_;
  std::unique_ptr<transport::Link> link_;
};

/// Until the receiver hangs up.
RailOutcome send_tape(TrialEnd& end, const monitor::Monitor& monitor, Duration delivery_timeout) {
  const Deadline deadline = Deadline::after(kMaxTimed + 2 * delivery_timeout);
  for (std::uint64_t position = 0, wrong = 0; !deadline.passed() && !monitor.has_failed() && !end.is_broken();) {
    const Clock::time_point tried = Clock::now();
    const std::size_t taken = end.send(position);
    position += taken;
    if (end.receive(0, wrong) != 0 || !end.why_closed().empty()) break;
    if (taken == 0) end.wait(tried, true);
  }
  return {.busy_share = end.busy_share(), .fault = end.is_broken() ? end.describe_failure() : ""};
}

RailOutcome receive_tape(TrialEnd& end, const monitor::Monitor& monitor, Duration delivery_timeout) {
  RailOutcome outcome;
  std::uint64_t position = 0;
  std::optional<Clock::time_point> first;
  std::optional<std::pair<Clock::time_point, std::uint64_t>> mark;
  for (Clock::time_point last = Clock::now(); !monitor.has_failed();) {
    const Clock::time_point tried = Clock::now();
    const std::size_t count = end.receive(position, outcome.wrong);
    const Clock::time_point now = Clock::now();
    if (count != 0) {
      position += count;
      last = now;
      if (!first) first = now;
    }
    // Bytes that queued while we were off the CPU would inflate the rate, so both marks wait for an empty queue.
    const auto is_due = [&](Clock::time_point since, Duration length) {
      return now - since >= (count == 0 ? length : length + kBetweenLooks);
    };
    if (first && !mark && is_due(*first, kWarmUp)) mark = {now, position};
    if (mark && position > mark->second && now - last < kTimed &&
        is_due(mark->first, position - mark->second >= kMinBytes ? kTimed : kMaxTimed)) {
      outcome.bytes = position - mark->second;
      outcome.seconds = to_seconds(now - mark->first);
      break;
    }
    if (count != 0) continue;
    outcome.fault = end.why_closed();
    if (now - last > delivery_timeout || end.is_broken()) {
      const std::string failure = end.describe_failure();
      outcome.fault = failure.empty() ? "nothing more arrived" : "nothing more arrived (" + failure + ")";
    }
    if (!outcome.fault.empty()) {
      outcome.fault = fmt::format("it stopped after {} bytes: {}", position, outcome.fault);
      break;
    }
    end.wait(tried, false);
  }
  outcome.busy_share = end.busy_share();
  return outcome;
}

Result<RailOutcome> run_trial(const JobContext& job, PendingConnections& pending, const monitor::Monitor& monitor,
                              const plan::Hop& hop, const transport::Streams& streams) {
  const bool sends = hop.from == job.rank;
  RW_ASSIGN(Mapping memory, Mapping::zeros(Tape::kBytes));
  memory.prepare_for_device(sends ? hop.near.numa_node : hop.far.numa_node);
  const Tape tape(std::move(memory), mix(pending.id(), hop.from));
  RW_ASSIGN(const auto arena, pending.arena(sends ? hop.to : hop.from));
  std::unique_ptr<TrialEnd> end;
  if (auto link = transport::verbs::VerbsLink::take_over(arena, streams, false)) {
    end = std::make_unique<LinkEnd>(*streams.front(), tape, job.plan->crowded(), std::move(link));
  } else {
    end = std::make_unique<StreamEnd>(*streams.front(), tape, job.plan->crowded());
  }
  return (sends ? send_tape : receive_tape)(*end, monitor, job.delivery_timeout());
}

}  // namespace

RailOutcome run_rail_trial(const JobContext& job, const std::shared_ptr<PendingConnections>& pending,
                           const monitor::Monitor& monitor, const plan::Hop& hop) {
  const bool sends = hop.from == job.rank;
  const int peer = sends ? hop.to : hop.from;
  if (sends)
    job.connection_manager->call(pending, {hop.near.transport, "", {{hop}}, hop.near.transport == Transport::kVerbs},
                                 job.endpoints, job.delivery_timeout(), job.delivery_timeout());

  // The sender may use its timeout twice, to connect and to probe, and it is the one to report what went wrong.
  for (const Deadline deadline = Deadline::after(2 * job.delivery_timeout() + 1s); !monitor.has_failed();) {
    const std::uint64_t seen = pending->version();
    if (const transport::Streams streams = pending->take_streams(peer); !streams.empty()) {
      const Result<RailOutcome> outcome = run_trial(job, *pending, monitor, hop, streams);
      return outcome.ok() ? *outcome : RailOutcome{.fault = outcome.status().message()};
    }
    if (const std::optional<Fault> fault = pending->fault(peer)) return {.fault = fault->error.message};
    if (deadline.passed()) return {.fault = "no connection was made"};
    pending->await_change(seen, deadline.at_most(kBetweenLooks));
  }
  return {};
}

}  // namespace rw::comm::connections
