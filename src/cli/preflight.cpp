#include <filesystem>

#include "cli/preflight_rank.hpp"
#include "diagnose/device_choice.hpp"
#include "report/files.hpp"
#include "report/json_baseline.hpp"

namespace rw {
namespace {

Result<std::vector<BaselineRate>> load_baseline(const PreflightCommand& command, const PreflightConfig& config) {
  if (!command.baseline || !config.perf) return std::vector<BaselineRate>();
  const auto own_report = std::filesystem::path(command.dump_path) / (report_name(command, 1) + ".json");
  if (std::error_code absent; std::filesystem::equivalent(*command.baseline, own_report, absent)) {
    return invalid_argument("--baseline '{}' is the report that this run would replace; give the run another name",
                            *command.baseline);
  }
  return read_baseline(*command.baseline);
}

Status check_can_run(const PreflightCommand& command, const PreflightConfig& config, const Role& role,
                     const HostFacts& host) {
  RW_TRY(check_device_exists(role.settings,
                             config.perf ? config.perf->backend.value_or(Backend::kRankwire) : Backend::kRankwire));
  if (config.perf && role.local_ranks) {
    const Status fits = check_fits_node(*config.perf, *role.local_ranks, host.usable_bytes(), role.node_count());
    if (!fits.ok()) return invalid_config(fits);
  }
  return prepare_report_directory(command.dump_path, report_name(command, 1));
}

}  // namespace

int execute(const PreflightCommand& command) {
  const Console console = {"Preflight", command.primus_compatible ? "Primus" : "Rankwire"};
  Result<PreflightConfig> config = resolve_preflight(command.flags);
  if (!config.ok()) return console.fail(invalid_config(config.status()), kExitCouldNotRun);
  if (command.baseline && !config->perf) config->warnings.emplace_back("--baseline has no effect in info-only mode.");
  const Result<std::vector<BaselineRate>> baseline = load_baseline(command, *config);
  if (!baseline.ok()) return console.fail(baseline.status(), kExitCouldNotRun);

  export_device(command.device);
  const HostFacts host = read_host();
  Result<Role> role = choose_role(process_environment, host, command.ranks_per_node);
  if (role.ok() && command.dist_timeout_sec > 0) role->settings.timeout = from_seconds(command.dist_timeout_sec);
  if (const Status ready = role.ok() ? check_can_run(command, *config, *role, host) : role.status(); !ready.ok()) {
    return console.fail(ready, kExitCouldNotRun);
  }
  if (!role->launch) return start_own_ranks(*role, command.arguments, console);
  return run_preflight_rank({command, *config, *role, host, *baseline, console});
}

}  // namespace rw
