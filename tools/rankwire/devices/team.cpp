#include "rankwire/devices/team.hpp"

#include <mutex>
#include <numeric>
#include <set>
#include <thread>

#include <rankwire/inspect.h>
#include "plan/plan.hpp"

namespace rw::tool::devices {
namespace {

using namespace std::chrono_literals;

/// The end of one group makes others fail, so the job's own account, which names the first cause, gets a head start.
constexpr Duration kTimeForOwnAccount = 1s;

/// Marks a message whose ranks need no translation, because a Team wrote it.
constexpr char kInNumbers = '\x1f';

std::mutex live_mutex;
std::set<rw_comm*> live_comms;

void destroy(rw_comm* comm) {
  {
    const std::lock_guard lock(live_mutex);
    live_comms.erase(comm);
  }
  rw_comm_destroy(comm);
}

/// Its code is RW_OK if there is none.
Error recorded_failure(const rw_comm* comm) {
  rw_failure failure{};
  failure.struct_size = sizeof failure;
  if (rw_comm_failure(comm, &failure) != RW_OK) return {};
  return {failure.status, failure.message, {failure.ranks, failure.ranks + failure.rank_count}, failure.call};
}

Error last_error(rw_status status, const rw_comm* comm) {
  Error recorded = recorded_failure(comm);
  return recorded.code == status ? recorded : Error{status, rw_last_error(comm)};
}

}  // namespace

Team::Team(rw_comm* comm, std::vector<int> numbers) : comm_(comm, destroy), numbers_(std::move(numbers)) {
  const std::lock_guard lock(live_mutex);
  live_comms.insert(comm);
}

Result<Team> Team::join(const rw_options* options, int opener) {
  rw_comm* comm = nullptr;
  const rw_status status = rw_comm_create_at(options, opener, &comm);
  if (status != RW_OK) return last_error(status, nullptr);
  std::vector<int> numbers(rw_comm_size(comm));
  std::iota(numbers.begin(), numbers.end(), 0);
  return Team(comm, std::move(numbers));
}

Result<std::optional<Team>> Team::split(const std::vector<int>& numbers) const {
  rw_comm* child = nullptr;
  const int place = static_cast<int>(std::ranges::find(numbers, number()) - numbers.begin());
  RW_TRY(check(rw_comm_split(handle(), numbers.empty() ? RW_SPLIT_NO_COLOR : numbers.front(), place, &child)));
  return child != nullptr ? std::optional(Team(child, numbers)) : std::nullopt;
}

Result<Team> Team::shrink(const std::vector<int>& excluded) const {
  const std::vector<int> ranks = ranks_of(excluded);
  rw_comm* comm = nullptr;
  const rw_status status = rw_comm_shrink(handle(), ranks.data(), static_cast<int>(ranks.size()), &comm);
  if (status != RW_OK) return Error{status, rw_last_error(handle())};
  std::vector<int> numbers(rw_comm_size(comm));
  for (int rank = 0; rank < std::ssize(numbers); ++rank) numbers[rank] = numbers_[rw_comm_former_rank(comm, rank)];
  return Team(comm, std::move(numbers));
}

void Team::abort_all(const char* reason) {
  const std::lock_guard lock(live_mutex);
  for (rw_comm* comm : live_comms) rw_comm_abort(comm, reason);
}

int Team::rank_of(int number) const {
  if (number < size() && numbers_[number] == number) return number;
  const auto found = std::ranges::find(numbers_, number);
  return found != numbers_.end() ? static_cast<int>(found - numbers_.begin()) : -1;
}

std::vector<int> Team::ranks_of(const std::vector<int>& numbers) const {
  std::vector<int> ranks;
  for (const int number : numbers) {
    if (const int rank = rank_of(number); rank >= 0) ranks.push_back(rank);
  }
  return ranks;
}

std::vector<int> Team::numbers_missing_from(const Team& other) const {
  std::vector<int> missing = numbers_;
  std::erase_if(missing, [&](int number) { return other.rank_of(number) >= 0; });
  return missing;
}

Result<std::shared_ptr<const plan::Plan>> Team::plan() const {
  std::string bytes(rw_comm_plan_inputs(handle(), nullptr, 0), '\0');
  rw_comm_plan_inputs(handle(), bytes.data(), bytes.size());
  std::optional<plan::PlanInputs> inputs = decode<plan::PlanInputs>(bytes);
  if (!inputs)
    return make_error(RW_ERROR_MISMATCH, "this program cannot read the plan of librankwire {}; install both together",
                      rw_version());
  return plan::Plan::make(std::move(*inputs));
}

Status Team::failure(rw_status status) const { return renumbered(last_error(status, handle())); }

Error Team::renumbered(Error error) const {
  for (int& rank : error.ranks) rank = numbers_.at(rank);
  std::ranges::sort(error.ranks);
  if (error.message.starts_with(kInNumbers)) {
    error.message.erase(0, 1);
  } else if (numbers_.back() + 1 != size() || !std::ranges::is_sorted(numbers_)) {
    error.message = fmt::format("{} failed in a group that numbers its ranks from 0: {}",
                                error.ranks.empty() ? "a call" : name_ranks(error.ranks), error.message);
  }
  return error;
}

Status Team::standing() const {
  Error error = recorded_failure(handle());
  return error.code == RW_OK ? Status() : renumbered(std::move(error));
}

void Team::fail(const Error& error) const {
  const std::vector<int> ranks = ranks_of(error.ranks);
  const std::string message = kInNumbers + error.message;
  const rw_failure failure = {sizeof failure, error.code, message.c_str(), ranks.data(), static_cast<int>(ranks.size()),
                              error.call};
  rw_comm_fail(handle(), &failure);
}

Status Team::give_up(const Status& reason) const {
  if (reason.error().ranks.empty()) {
    fail({RW_ERROR_ABORTED, fmt::format("rank {} gave up: {}", number(), reason.message()), {number()}});
    return standing();
  }
  for (const Deadline deadline = Deadline::after(kTimeForOwnAccount); standing().ok() && !deadline.passed();)
    std::this_thread::sleep_for(10ms);
  fail(reason.error());
  return standing();
}

Result<comm::connections::RailOutcome> Team::time_rail(const plan::Hop* hop) const {
  const std::string order =
      encode(comm::connections::RailOrder{++rail_rounds_, hop != nullptr ? std::optional(*hop) : std::nullopt});
  std::array<char, 4096> room{};
  std::size_t bytes = room.size();
  RW_TRY(check(rw_comm_time_rail(handle(), order.data(), order.size(), room.data(), &bytes)));
  return decode<comm::connections::RailOutcome>({room.data(), std::min(bytes, room.size())})
      .value_or(comm::connections::RailOutcome{.fault = "no outcome"});
}

Status Team::take_maximum(std::span<double> values) const {
  return check(rw_all_reduce(handle(), values.data(), values.data(), values.size(), RW_F64, RW_MAX, nullptr));
}

Result<std::vector<std::string>> Team::gather_bytes(const std::string& own) const {
  const std::size_t own_length = own.size();
  std::vector<std::size_t> lengths(size());
  RW_TRY(check(rw_all_gather(handle(), &own_length, lengths.data(), sizeof own_length, RW_U8, nullptr)));
  std::string all(std::accumulate(lengths.begin(), lengths.end(), std::size_t{0}), '\0');
  RW_TRY(check(rw_all_gather_v(handle(), own.data(), all.data(), lengths.data(), nullptr, RW_U8, nullptr)));

  std::vector<std::string> messages;
  std::size_t start = 0;
  for (const std::size_t length : lengths) {
    messages.push_back(all.substr(start, length));
    start += length;
  }
  return messages;
}

}  // namespace rw::tool::devices
