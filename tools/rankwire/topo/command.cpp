#include "rankwire/topo/command.hpp"

#include <algorithm>
#include <filesystem>

#include "rankwire/files/whole_file.hpp"
#include "rankwire/launch/console.hpp"
#include "rankwire/paste/paste.hpp"
#include "rankwire/snapshot/snapshot.hpp"
#include "rankwire/topo/report.hpp"
#include "rankwire/topo/topo.hpp"
#include "topology/host.hpp"
#include "topology/net/network.hpp"
#include "util/settings.hpp"

namespace rw::tool::topo {
namespace {

constexpr launch::Console kConsole = {"Topo"};

/// Replaces what the variables suggest with what CUDA says.
Status consult_cuda(Topo& topo) {
  if (topo.machine.driver == DriverState::kHung) return make_error(RW_ERROR_UNAVAILABLE, "the driver hangs");
  RW_ASSIGN(topo.visible.gpus, ask_cuda_for_gpus(topo.machine));
  topo.visible.order_known = true;
  topo.visible.doubt.clear();
  return {};
}

/// Starting CUDA takes seconds, and longer where a GPU is lost, so a plain report does it only to settle a doubt.
bool is_worth_starting_cuda(const Topo& topo) {
  return topo.machine.driver == DriverState::kAnswered && !topo.visible.doubt.empty() &&
         std::ranges::count(topo.machine.gpus, GpuState::kLost, &MachineGpu::state) == 0;
}

/// With the network as sysfs shows it. A snapshot that is to be replayed needs live_network() in its place.
snapshot::Snapshot snapshot_of(const topology::HostFacts& host) {
  snapshot::Snapshot facts = {host.machine};
  facts.visible = topology::visible_gpus(facts.machine, host.cuda_variables);
  // The machine's first NICs are the RDMA ports, in their order.
  for (const topology::net::RdmaPort& port : host.machine.network.rdma_ports) {
    const std::vector<topology::net::GidSlot> slots = host.details_of(port).gids;
    facts.gid_tables.push_back({facts.machine.nics[facts.gid_tables.size()].name, slots, !slots.empty()});
  }
  return facts;
}

Result<Topo> survey_this_machine(const TopoCommand& command) {
  RW_TRY(read_settings(nullptr, process_environment).status());
  const topology::HostFacts host = topology::read_host();
  Topo topo = {snapshot_of(host), host.cuda_variables};
  if (command.save && host.verbs.outcome != topology::net::VerbsTrial::Outcome::kHung)
    topo.machine.network = topology::net::live_network();
  const Status cuda = command.probe || is_worth_starting_cuda(topo) ? consult_cuda(topo) : Status();
  if (command.probe) topo.probe = {cuda, cuda.ok() ? probe_pairs(*topo.visible.gpus) : std::vector<ProbedPair>()};
  return topo;
}

/// Of several hosts, the first of those that are worst off. The faults of the others come with it.
Result<Topo> read_files(const TopoCommand& command) {
  RW_ASSIGN(std::vector<snapshot::Snapshot> hosts, paste::load_hosts(command.files));
  if (hosts.size() == 1) return Topo{std::move(hosts.front())};
  std::vector<Topo> all;
  for (snapshot::Snapshot host : hosts) {
    if (command.redact) {  // Findings quote names.
      RW_ASSIGN(host, snapshot::redact(std::move(host), command.redact_key));
      host.machine.host = fmt::format("host {}", all.size() + 1);
    }
    Topo& topo = all.emplace_back(Topo{std::move(host)});
    RW_TRY(answer_questions(topo, {}, {}));
    topo.findings = judge_topo(topo);
  }
  const auto worst = std::ranges::max_element(all, {}, [](const Topo& topo) {
    return std::tuple(worst_level(topo.findings), topo.all_reduce && topo.all_reduce->is_safe == false,
                      topo.findings.size());
  });
  Topo shown = {std::move(hosts[worst - all.begin()])};
  all.erase(worst);
  for (const Topo& other : all) {
    for (Finding finding : other.findings) {
      if (finding.level == Level::kInfo) continue;
      finding.message = fmt::format("on {}, {}", other.machine.host, finding.message);
      shown.findings.push_back(std::move(finding));
    }
  }
  return shown;
}

Status write_output(const std::string& path, const std::string& contents) {
  if (path != "-") return files::write_whole_file(path, contents);
  launch::write_now(stdout, contents);
  return {};
}

Status spare_inputs(const TopoCommand& command, std::vector<std::string> outputs) {
  std::erase(outputs, "-");
  for (const std::string& input : command.files) RW_TRY(files::spare_input("the input", input, outputs));
  return {};
}

/// One secret serves all, and is then forgotten. The files' own names would give the hosts away.
Result<int> redact_hosts(const TopoCommand& command) {
  if (command.json || command.svg || command.gpus || command.pick) {
    return invalid_argument(
        "--save names a directory, so each file is one host; --json, --svg, --gpus and --pick are for one machine");
  }
  std::vector<snapshot::Snapshot> hosts;
  std::vector<std::string> outputs;
  for (const std::string& path : command.files) {
    RW_ASSIGN(hosts.emplace_back(), paste::load_pastes({&path, 1}));
    outputs.push_back(std::filesystem::path(*command.save) / fmt::format("host{}.json", hosts.size()));
    if (std::error_code ignored; std::filesystem::exists(outputs.back(), ignored)) {
      return invalid_argument("{} exists already; --save needs an empty directory", outputs.back());
    }
  }
  RW_ASSIGN(hosts, snapshot::redact_together(std::move(hosts), command.redact_key));
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    RW_TRY(files::write_whole_file(outputs[i], snapshot::write_snapshot(std::move(hosts[i]))));
    kConsole.say(fmt::format("{} is {}", outputs[i], command.files[i]));
  }
  return launch::kExitPassed;
}

Result<int> describe_machine(const TopoCommand& command) {
  if (std::error_code ignored; command.redact && command.save && !command.files.empty() &&
                               std::filesystem::is_directory(*command.save, ignored)) {
    return redact_hosts(command);
  }
  const std::string save = command.save.value_or("-");
  const std::string svg = command.svg.value_or("-");
  RW_TRY(spare_inputs(command, {save, svg}));
  if (save != "-" && svg != "-" && files::is_same_file(save, svg)) {
    return invalid_argument("--save '{}' and --svg '{}' are one file", save, svg);
  }
  RW_ASSIGN(Topo topo, command.files.empty() ? survey_this_machine(command) : read_files(command));
  const std::vector<Finding> of_other_hosts = std::exchange(topo.findings, {});
  if (command.redact) {
    RW_ASSIGN(snapshot::Snapshot redacted, snapshot::redact(topo, command.redact_key));
    topo = {std::move(redacted)};
  }
  RW_TRY(answer_questions(topo, command.gpus, command.pick));
  topo.findings = judge_topo(topo);
  append(topo.findings, of_other_hosts);
  std::ranges::stable_sort(topo.findings, std::greater(), &Finding::level);

  if (command.save) RW_TRY(write_output(*command.save, snapshot::write_snapshot(topo)));
  if (command.svg) RW_TRY(write_output(*command.svg, report::render_svg(draw_machine(topo.machine))));
  if (command.save != "-" && command.svg != "-") {
    launch::write_now(stdout, command.json ? topo_json_report(topo) : report::render_terminal(topo_report(topo)));
  }
  if (worst_level(topo.findings) == Level::kFail) return launch::kExitFailed;
  return probe_could_not_run(topo) ? launch::kExitCouldNotRun : launch::kExitPassed;
}

Result<int> compare_machines(const TopoCommand& command) {
  const std::span files(command.files);
  RW_ASSIGN(snapshot::Snapshot first, paste::load_pastes(files.first(1)));
  RW_ASSIGN(snapshot::Snapshot second, paste::load_pastes(files.last(1)));
  const std::vector<snapshot::Difference> differences = snapshot::compare(std::move(first), std::move(second));
  launch::write_now(stdout, command.json ? diff_json_report(differences)
                                         : report::render_terminal(diff_report(files[0], files[1], differences)));
  return differences.empty() ? launch::kExitPassed : launch::kExitFailed;
}

}  // namespace

int execute(const TopoCommand& command) {
  const Result<int> status = command.diff ? compare_machines(command) : describe_machine(command);
  return status.ok() ? *status : kConsole.fail(status.status(), launch::kExitCouldNotRun);
}

}  // namespace rw::tool::topo
