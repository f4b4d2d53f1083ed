// Watches over a rank while it measures: for Ctrl-C, and for a failure of the job while the rank waits in a group.
#pragma once

#include <atomic>
#include <thread>

#include "rankwire/devices/team.hpp"
#include "rankwire/launch/console.hpp"

namespace rw::tool::preflight {

/// SIGINT ends the whole job. SIGTERM and SIGHUP take only this rank out of it. From the first lookout on, they no
/// longer end the process.
class InterruptWatcher {
 public:
  InterruptWatcher(const devices::Team& job, const launch::Console& console);
  InterruptWatcher(const InterruptWatcher&) = delete;
  InterruptWatcher& operator=(const InterruptWatcher&) = delete;
  ~InterruptWatcher();

  /// The error of a job that was told to end, if this process has had one of the signals.
  static std::optional<Error> interruption();

 private:
  void watch() const;

  const devices::Team& job_;
  const launch::Console& console_;
  std::atomic<bool> is_relieved_ = false;
  std::thread thread_;
};

}  // namespace rw::tool::preflight
