

#include <csignal>
#include <cstring>

#include "rankwire/preflight/rank.hpp"
#include "util/deadline.hpp"
#include "util/thread.hpp"

namespace rw::tool::preflight {
namespace {

using namespace std::chrono_literals;

constexpr Duration kBetweenLooks = 50ms;

/// A rank that was stopped is sent SIGTERM and SIGCONT together, and must first hear that it has been given up on.
constexpr Duration kTimeToCatchUp = 100ms;

/// Longer than any one call that we make.
constexpr Duration kTimeToReturn = 30s;

std::atomic<int> caught_signal = 0;

void catch_signals() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action = {};
    ::sigaction(signal, nullptr, &action);
    if (action.sa_handler == SIG_IGN) continue;  // nohup stays in force.
    action.sa_handler = [](int caught) { caught_signal = caught; };
    action.sa_flags = SA_RESTART;
    ::sigaction(signal, &action, nullptr);
  }
}

const char* signal_name() {
  return caught_signal == SIGINT ? "Ctrl-C" : caught_signal == SIGTERM ? "SIGTERM" : "SIGHUP";
}

}  // namespace

InterruptWatcher::InterruptWatcher(const devices::Team& job, const launch::Console& console)
    : job_(job), console_(console) {
  catch_signals();
  thread_ = start_thread("rw-interrupt", [this] { watch(); });
}

InterruptWatcher::~InterruptWatcher() {
  should_stop_ = true;
  thread_.join();
}

std::optional<Error> InterruptWatcher::interruption() {
  if (caught_signal == 0) return std::nullopt;
  return make_error(RW_ERROR_ABORTED, "the run was ended by {}", signal_name());
}

void InterruptWatcher::watch() const {
  for (; !should_stop_ && job_.status().ok(); std::this_thread::sleep_for(kBetweenLooks)) {
    if (caught_signal == 0) continue;
    std::this_thread::sleep_for(kTimeToCatchUp);
    const int own = job_.number();
    job_.fail(caught_signal == SIGINT
                  ? *interruption()
                  : Error{RW_ERROR_ABORTED, fmt::format("rank {} was ended by {}", own, signal_name()), {own}});
  }
  for (const Deadline deadline = Deadline::after(kTimeToReturn); !should_stop_;
       std::this_thread::sleep_for(kBetweenLooks)) {
    devices::Team::abort_all("the job has failed");
    if (!deadline.passed()) continue;
    console_.complain(
        fmt::format("ERROR: rank {} is stuck in a call, and exits: {}", job_.number(), job_.status().message()));
    std::_Exit(launch::kExitFailed);
  }
}

}  // namespace rw::tool::preflight
