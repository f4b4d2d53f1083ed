// One rank of preflight: finding the others, and staying in step with them through signals and failures.
#pragma once

#include <atomic>
#include <string>
#include <thread>
#include <vector>

#include "bootstrap/launcher.hpp"
#include "rankwire/devices/team.hpp"
#include "rankwire/launch/console.hpp"
#include "rankwire/launch/role.hpp"
#include "rankwire/preflight/analysis/retest.hpp"
#include "rankwire/preflight/command.hpp"
#include "util/settings.hpp"

namespace rw::tool::preflight {

/// All that is settled before a rank waits for another.
struct PreflightSetup {
  const PreflightCommand& command;
  const perf::PreflightConfig& config;
  const launch::Role& role;
  const topology::HostFacts& host;
  const analysis::EarlierRun& baseline;
  const launch::Console& console;
};

/// One rank's part in a preflight run. Gives the job's exit status.
int run_preflight_rank(const PreflightSetup& setup);

std::string report_name(const PreflightCommand& command, std::size_t nodes);

Error invalid_config(const Status& cause);

/// The host of each rank. Empty unless SLURM lists the hosts, and its list puts this rank where it is.
std::vector<std::string> expected_hosts(const Environment& environment, const bootstrap::Launch& launch);

/// Such as "node 3 of 4", for ranks whose hosts have no known name. Empty unless the launcher numbers the nodes.
std::string name_numbered_nodes(const Environment& environment, const bootstrap::Launch& launch,
                                const std::vector<int>& ranks);

struct Detour {
  devices::Team job;
  std::string cut_off;  ///< The host that could not reach rank 0's.
  std::string server_host;
};

/// A host that cannot reach the bootstrap address looks like one that never started. So after a bootstrap that lacked
/// just one host, all try again at a third, briefly. Empty if that does not apply, or the host is absent there too.
std::optional<Detour> bootstrap_elsewhere(const Error& failure, const std::vector<std::string>& hosts,
                                          const bootstrap::Launch& launch, Duration timeout);

/// Watches over a rank while it measures: for Ctrl-C, and for a failure of the job while the rank waits in a group.
/// SIGINT ends the whole job. SIGTERM and SIGHUP take only this rank out of it. From the first watcher on, they no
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
  std::atomic<bool> should_stop_ = false;
  std::thread thread_;
};

}  // namespace rw::tool::preflight
