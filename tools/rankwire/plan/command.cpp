#include "rankwire/plan/command.hpp"
#include "rankwire/launch/role.hpp"
#include "rankwire/plan/replay.hpp"
#include "rankwire/devices/team.hpp"
#include "rankwire/plan/report.hpp"
#include "rankwire/paste/paste.hpp"

namespace rw {
namespace {

constexpr Console kPlanConsole = {"Plan"};

void print(const Plan& plan, const std::vector<Finding>& findings, bool as_json) {
  write_now(stdout, as_json ? plan_json_report(plan, findings) : render_terminal(plan_report(plan, findings)));
}

int exit_status_of(const Status& refusal) { return refusal.code() == RW_ERROR_LINK ? kExitFailed : kExitCouldNotRun; }

Status replay(const PlanCommand& command) {
  RW_ASSIGN(const Settings settings, read_settings(nullptr, process_environment));
  std::vector<SavedHost> hosts;
  for (const std::string& path : command.snapshots) {
    RW_ASSIGN(Snapshot facts, load_pastes({&path, 1}));
    hosts.push_back({path, std::move(facts)});
  }
  RW_ASSIGN(PlanInputs inputs, replay_inputs(hosts, settings, command.ranks_per_node));
  RW_ASSIGN(const auto plan, Plan::make(std::move(inputs)));
  std::vector<Finding> findings = find_dead_links(*plan, Level::kWarn);
  findings.push_back({"not-probed",
                      Level::kInfo,
                      {},
                      "this plan was made from snapshots, so no link was probed",
                      "To prove the links, start rankwire plan on the hosts."});
  print(*plan, findings, command.json);
  return {};
}

Status print_plan(const Team& job, bool as_json) {
  if (job.rank() == 0) {
    RW_ASSIGN(const auto plan, job.plan());
    print(*plan, find_dead_links(*plan, Level::kWarn), as_json);
  }
  return job.barrier();
}

}  // namespace

int execute(const PlanCommand& command) {
  if (!command.snapshots.empty()) {
    const Status replayed = replay(command);
    return replayed.ok() ? kExitPassed : kPlanConsole.fail(replayed, exit_status_of(replayed));
  }
  const Result<Role> role = choose_role(process_environment, read_host(), command.ranks_per_node);
  if (!role.ok()) return kPlanConsole.fail(role.status(), kExitCouldNotRun);
  if (!role->launch) return start_own_ranks(*role, command.arguments, kPlanConsole);

  const Result<Team> job = Team::join(nullptr);
  if (!job.ok()) return kPlanConsole.fail(job.status(), exit_status_of(job.status()));
  const Status printed = print_plan(*job, command.json);
  return printed.ok() ? kExitPassed : kPlanConsole.fail(job->give_up(printed), kExitFailed);
}

}  // namespace rw
