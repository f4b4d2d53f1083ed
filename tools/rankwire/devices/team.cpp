#include "rankwire/devices/team.hpp"

#include <mutex>
#include <numeric>
#include <set>
#include <thread>

#include "rankwire/model/lists.hpp"

namespace rw::tool::devices {
namespace {

using namespace std::chrono_literals;

/// The end of one group makes others fail, so the job's own account, which names the first cause, gets a head start.
constexpr Duration kTimeForOwnAccount = 1s;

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
Error recorded_failure(rw_comm* comm) {
  if (rw_comm_check(comm) == RW_OK) return {};
  Error error = comm->communicator->monitor().failure();
  if (error.call == 0) error.call = comm->failed_call;
  return error;
}

Error last_error(rw_status status, rw_comm* comm) {
  Error recorded = recorded_failure(comm);
  return recorded.code == status ? recorded : api::last_failure(comm);
}

}  // namespace

Team::Team(rw_comm* comm, std::vector<int> numbers) : comm_(comm, destroy), numbers_(std::move(numbers)) {
  const std::lock_guard lock(live_mutex);
  live_comms.insert(comm);
}

Result<Team> Team::join(const rw_options* options, int server) {
  rw_comm* comm = nullptr;
  rw_options own = options != nullptr ? *options : RW_OPTIONS_INIT;
  own.late = "error";  // A check must end, whatever the jobs that share its environment want.
  const rw_status status = api::create_comm(&own, server, &comm);
  if (status != RW_OK) return api::last_failure(nullptr);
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
  return filtered(numbers_, [&](int number) { return other.rank_of(number) < 0; });
}

Status Team::failure(rw_status status) const { return renumbered(last_error(status, handle())); }

Error Team::renumbered(Error error) const {
  for (int& rank : error.ranks) rank = numbers_.at(rank);
  std::ranges::sort(error.ranks);
  bool is_renumbered = false;
  for (int rank = 0; rank < size(); ++rank) is_renumbered |= comm_->communicator->numbers()(rank) != numbers_[rank];
  if (!error.is_passed_on && is_renumbered) {
    error.message = fmt::format("{} failed after the survivors had been numbered anew: {}",
                                error.ranks.empty() ? "a call" : name_ranks(error.ranks), error.message);
  }
  return error;
}

Status Team::status() const {
  Error error = recorded_failure(handle());
  return error.code == RW_OK ? Status() : renumbered(std::move(error));
}

void Team::fail(const Error& error) const {
  Error passed_on = error;
  passed_on.ranks = ranks_of(error.ranks);
  passed_on.is_passed_on = true;
  comm_->communicator->monitor().fail(std::move(passed_on));
}

Status Team::give_up(const Status& reason) const {
  if (reason.error().ranks.empty()) {
    fail({RW_ERROR_ABORTED, fmt::format("rank {} gave up: {}", number(), reason.message()), {number()}});
    return status();
  }
  for (const Deadline deadline = Deadline::after(kTimeForOwnAccount); status().ok() && !deadline.passed();)
    std::this_thread::sleep_for(10ms);
  fail(reason.error());
  return status();
}

Result<comm::connections::RailOutcome> Team::time_rail(const plan::Hop* hop) const {
  const comm::connections::RailOrder order{++rail_rounds_, hop != nullptr ? std::optional(*hop) : std::nullopt};
  return collectively([&](comm::Communicator& communicator) { return communicator.time_rail(order); });
}

Status Team::take_maximum(std::span<double> values) const {
  return check(rw_all_reduce(handle(), values.data(), values.data(), values.size(), RW_F64, RW_MAX, nullptr));
}

}  // namespace rw::tool::devices
