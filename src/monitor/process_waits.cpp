#include "monitor/process_waits.hpp"

#include <unistd.h>

#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "util/deadline.hpp"
#include "util/digest.hpp"
#include "util/random.hpp"

namespace rw::monitor {
namespace {

constexpr Duration kCountsAfterGivingUp = std::chrono::seconds(2);

struct Waits {
  std::mutex mutex;
  std::map<const void*, std::uint64_t> by_communicator;
  std::uint64_t given_up_on = 0;
  Deadline given_up_counts = Deadline::after({});
  std::map<const void*, std::uint64_t> calls_seen;
  std::set<const void*> excused;
};

Waits& waits() {
  static auto* const all = new Waits;  // never destroyed: a monitor may run while the process exits
  return *all;
}

}  // namespace

std::uint64_t process_id() {
  static const std::uint64_t kRandom = digest_of(random_name());
  return mix(kRandom, ::getpid());  // a forked child inherits the random part
}

void note_blocked(const void* communicator, std::optional<std::uint64_t> process) {
  const std::lock_guard lock(waits().mutex);
  if (process) {
    waits().by_communicator[communicator] = *process;
  } else {
    waits().by_communicator.erase(communicator);
  }
}

void note_given_up(std::uint64_t process) {
  const std::lock_guard lock(waits().mutex);
  waits().given_up_on = process;
  waits().given_up_counts = Deadline::after(kCountsAfterGivingUp);
  for (const auto& [communicator, calls] : waits().calls_seen) waits().excused.insert(communicator);
}

std::optional<std::uint64_t> blocked_elsewhere_on(const void* communicator, std::uint64_t calls) {
  const std::lock_guard lock(waits().mutex);
  if (std::exchange(waits().calls_seen[communicator], calls) != calls) waits().excused.erase(communicator);
  for (const auto& [other, process] : waits().by_communicator) {
    if (other != communicator) return process;
  }
  const bool is_excused = waits().excused.contains(communicator) && !waits().given_up_counts.passed();
  return is_excused ? std::optional(waits().given_up_on) : std::nullopt;
}

void forget_communicator(const void* communicator) {
  const std::lock_guard lock(waits().mutex);
  waits().calls_seen.erase(communicator);
  waits().excused.erase(communicator);
}

}  // namespace rw::monitor
