#include "comm/connections/rail_trial.hpp"

#include <cstring>
#include <numeric>

#include "comm/connections/job_context.hpp"
#include "monitor/monitor.hpp"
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

  explicit Tape(std::uint64_t seed) : bytes_(2 * kPeriod + sizeof seed) {
    for (std::size_t at = 0; at < kPeriod; at += sizeof seed) {
      const std::uint64_t word = mix(seed, at);
      std::memcpy(&bytes_[at], &word, sizeof word);
    }
    std::memcpy(&bytes_[kPeriod], bytes_.data(), kPeriod);
  }

  /// The kPeriod bytes from `position` on.
  std::byte* at(std::uint64_t position) { return &bytes_[position % kPeriod]; }

 private:
  std::vector<std::byte> bytes_;
};

class Trial {
 public:
  Trial(const JobContext& job, const monitor::Monitor& monitor, transport::Stream& stream, std::uint64_t seed)
      : monitor_(monitor),
        stream_(stream),
        tape_(seed),
        delivery_timeout_(job.delivery_timeout()),
        spins_(stream.is_cheap_to_poll() && !job.plan->crowded()) {}

  /// Until the receiver hangs up.
  RailOutcome send() {
    const Deadline deadline = Deadline::after(kMaxTimed + 2 * delivery_timeout_);
    std::array<std::byte, 1> nothing{};
    for (std::uint64_t position = 0; !deadline.passed() && !monitor_.has_failed() && !stream_.is_broken();) {
      const Clock::time_point tried = Clock::now();
      const iovec rest{tape_.at(position), Tape::kPeriod};
      const std::size_t taken = stream_.write({&rest, 1});
      position += taken;
      if (stream_.read(nothing) != 0 || !stream_.why_closed().empty()) break;
      if (taken == 0) wait(tried, {.read = true, .write = true});
    }
    return {.busy_share = busy_share()};
  }

  RailOutcome receive() {
    RailOutcome outcome;
    std::vector<std::byte> arrived(Tape::kPeriod);
    std::uint64_t position = 0;
    std::optional<Clock::time_point> first;
    std::optional<std::pair<Clock::time_point, std::uint64_t>> mark;
    for (Clock::time_point last = start_; !monitor_.has_failed();) {
      const Clock::time_point tried = Clock::now();
      const std::size_t count = stream_.read(arrived);
      const Clock::time_point now = Clock::now();
      if (count != 0) {
        outcome.wrong += count_wrong(arrived.data(), tape_.at(position), count);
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
      outcome.fault = stream_.why_closed();
      if (now - last > delivery_timeout_ || stream_.is_broken()) outcome.fault = "nothing more arrived";
      if (!outcome.fault.empty()) {
        outcome.fault = fmt::format("it stopped after {} bytes: {}", position, outcome.fault);
        break;
      }
      wait(tried, {.read = true});
    }
    outcome.busy_share = busy_share();
    return outcome;
  }

 private:
  static std::uint64_t count_wrong(const std::byte* arrived, const std::byte* expected, std::size_t count) {
    if (std::memcmp(arrived, expected, count) == 0) return 0;
    return std::transform_reduce(arrived, arrived + count, expected, std::uint64_t{0}, std::plus(),
                                 std::not_equal_to());
  }

  void wait(Clock::time_point since, transport::Stream::Interest interest) {
    std::vector<pollfd> events;
    if (!spins_ && stream_.watch(interest, events)) wait_for(events, Deadline::after(kBetweenLooks));
    waited_ += Clock::now() - since;
  }

  double busy_share() const { return 1 - to_seconds(waited_) / to_seconds(Clock::now() - start_); }

  const monitor::Monitor& monitor_;
  transport::Stream& stream_;
  Tape tape_;
  const Duration delivery_timeout_;
  const bool spins_;
  const Clock::time_point start_ = Clock::now();
  Duration waited_ = {};
};

}  // namespace

RailOutcome run_rail_trial(const JobContext& job, const std::shared_ptr<PendingConnections>& pending,
                           const monitor::Monitor& monitor, const plan::Hop& hop) {
  const bool sends = hop.from == job.rank;
  const int peer = sends ? hop.to : hop.from;
  if (sends)
    job.connection_manager->call(pending, {hop.near.transport, "", {{hop}}}, job.endpoints, job.delivery_timeout());

  // The sender may use its timeout twice, to connect and to probe, and it is the one to report what went wrong.
  for (const Deadline deadline = Deadline::after(2 * job.delivery_timeout() + 1s); !monitor.has_failed();) {
    const std::uint64_t seen = pending->version();
    if (const transport::Streams streams = pending->take_streams(peer); !streams.empty()) {
      Trial trial(job, monitor, *streams.front(), mix(pending->id(), hop.from));
      return sends ? trial.send() : trial.receive();
    }
    if (const std::optional<Fault> fault = pending->fault(peer)) return {.fault = fault->error.message};
    if (deadline.passed()) return {.fault = "no connection was made"};
    pending->await_change(seen, deadline.at_most(kBetweenLooks));
  }
  return {};
}

}  // namespace rw::comm::connections
