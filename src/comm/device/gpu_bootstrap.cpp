#include "comm/device/gpu_bootstrap.hpp"

#include <numeric>
#include <set>
#include <thread>
#include <tuple>

namespace rw::comm::device {

Result<std::vector<std::string>> GpuBootstrap::share_bytes(const std::string& own) const {
  const std::size_t own_length = own.size();
  std::vector<std::size_t> lengths(size());
  host::Task count;
  RW_TRY(communicator_->tasks().all_gather(count, &own_length, lengths.data(), sizeof own_length, RW_U8));
  RW_TRY(communicator_->engine().run(count));

  std::string all(std::reduce(lengths.begin(), lengths.end()), '\0');
  host::Task collect;
  RW_TRY(communicator_->tasks().all_gather_v(collect, own.data(), all.data(), lengths.data(), nullptr, RW_U8));
  RW_TRY(communicator_->engine().run(collect));

  std::vector<std::string> messages;
  messages.reserve(lengths.size());
  std::size_t start = 0;
  for (const std::size_t length : lengths) messages.push_back(all.substr(std::exchange(start, start + length), length));
  return messages;
}

Result<std::optional<Error>> GpuBootstrap::vote(const Status& own) const {
  RW_ASSIGN(std::vector<Error> errors, share(own.ok() ? Error() : own.error()));
  // A rank that timed out was probably waiting for one that failed in some other way. One that can name others knows
  // most.
  const auto weight = [](const Error& error) {
    return std::tuple(error.code != RW_OK, error.code != RW_ERROR_TIMEOUT, !error.ranks.empty());
  };
  const auto worst =
      std::max_element(errors.begin(), errors.end(), [&](auto& a, auto& b) { return weight(a) < weight(b); });
  if (worst->code == RW_OK) return std::optional<Error>();
  const int voter = static_cast<int>(worst - errors.begin());
  std::set<int> ranks(worst->ranks.begin(), worst->ranks.end());
  ranks.insert(voter);
  return std::optional(
      Error{worst->code, fmt::format("on rank {}, {}", voter, worst->message), {ranks.begin(), ranks.end()}});
}

bool GpuBootstrap::meet_briefly(Duration driver_timeout) const {
  host::Task barrier;
  if (!communicator_->tasks().barrier(barrier).ok()) return false;
  const Result<host::Request*> request = communicator_->engine().start({&barrier, 1});
  if (!request.ok()) return false;
  for (const Deadline deadline = Deadline::after(driver_timeout); !deadline.passed();) {
    bool is_done = false;
    if (!communicator_->engine().test(*request, is_done).ok()) return false;
    if (is_done) return true;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return false;
}

}  // namespace rw::comm::device
