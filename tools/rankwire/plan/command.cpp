#include "rankwire/plan/command.hpp"
#include "rankwire/devices/team.hpp"
#include "rankwire/launch/role.hpp"
#include "rankwire/paste/paste.hpp"
#include "rankwire/plan/replay.hpp"
#include "rankwire/plan/report.hpp"

namespace rw::tool::plan_command {
namespace {

constexpr launch::Console kPlanConsole = {"Plan"};

void print(const plan::Plan& plan, const std::vector<Finding>& findings, bool as_json) {
  launch::write_now(stdout,
                    as_json ? plan_json_report(plan, findings) : report::render_terminal(plan_report(plan, findings)));
}

int exit_status_of(const Status& refusal) {
  return refusal.code() == RW_ERROR_LINK ? launch::kExitFailed : launch::kExitCouldNotRun;
}

Status replay(const PlanCommand& command) {
  RW_ASSIGN(const Settings settings, read_settings(nullptr, process_environment));
  std::vector<SavedHost> hosts;
  for (const std::string& path : command.snapshots) {
    RW_ASSIGN(snapshot::Snapshot facts, paste::load_pastes({&path, 1}));
    hosts.push_back({path, std::move(facts)});
  }
  RW_ASSIGN(plan::PlanInputs inputs, replay_inputs(hosts, settings, command.ranks_per_node));
  RW_ASSIGN(const auto plan, plan::Plan::make(std::move(inputs)));
  std::vector<Finding> findings = checks::find_dead_links(*plan, Level::kWarn);
  findings.push_back(make_finding(Code::kNotProbed, Level::kInfo, {},
                                  "this plan was made from snapshots, so no link was probed",
                                  "To prove the links, start rankwire plan on the hosts."));
  print(*plan, findings, command.json);
  return {};
}

Status print_plan(const devices::Team& job, bool as_json) {
  if (job.rank() == 0) {
    RW_ASSIGN(const auto plan, job.plan());
    print(*plan, checks::find_dead_links(*plan, Level::kWarn), as_json);
  }
  return job.barrier();
}

}  // namespace

int execute(const PlanCommand& command) {
  if (!command.snapshots.empty()) {
    const Status replayed = replay(command);
    return replayed.ok() ? launch::kExitPassed : kPlanConsole.fail(replayed, exit_status_of(replayed));
  }
  const Result<launch::Role> role =
      launch::choose_role(process_environment, topology::read_host(), command.ranks_per_node);
  if (!role.ok()) return kPlanConsole.fail(role.status(), launch::kExitCouldNotRun);
  if (!role->launch) return launch::start_own_ranks(*role, command.arguments, kPlanConsole);

  const Result<devices::Team> job = devices::Team::join(nullptr);
  if (!job.ok()) return kPlanConsole.fail(job.status(), exit_status_of(job.status()));
  const Status printed = print_plan(*job, command.json);
  return printed.ok() ? launch::kExitPassed : kPlanConsole.fail(job->give_up(printed), launch::kExitFailed);
}

}  // namespace rw::tool::plan_command
