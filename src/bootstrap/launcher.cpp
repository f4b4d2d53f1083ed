#include "bootstrap/launcher.hpp"

#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <span>

#include "bootstrap/slurm.hpp"
#include "util/digest.hpp"
#include "util/port_setting.hpp"
#include "util/text.hpp"

namespace rw::bootstrap {
namespace {

constexpr int kMaxRanks = 1 << 20;
constexpr const char* kSrun = "srun";

struct Launcher {
  const char* rank;
  const char* size;
  const char* local_rank;
  const char* local_size;
  void (*identify)(const Environment&, Launch&);
};

/// torchrun's restart count is no part of the id: each node counts for itself.
void identify_plain(const Environment& environment, Launch& launch) {
  launch.launcher = "environment";
  if (const auto run = environment("TORCHELASTIC_RUN_ID")) {
    launch.launcher = "torchrun";
    if (*run != "none") launch.job_id = *run;
    launch.master_port_taken = true;  // by the agent's store, or soon by rank 0's init_process_group
  }
}

/// The namespace comes from a process id, which containers repeat. The address of a host's PMIx server is unique.
void identify_pmix(const Environment& environment, Launch& launch) {
  launch.job_id = environment("PMIX_NAMESPACE").value_or(environment("OMPI_MCA_ess_base_jobid").value_or(""));
  if (launch.local_size == launch.size) launch.job_id += environment("PMIX_SERVER_URI2").value_or("");
}

void identify_open_mpi(const Environment& environment, Launch& launch) {
  launch.launcher = "Open MPI";
  identify_pmix(environment, launch);
  launch.secret = environment("OMPI_MCA_orte_precondition_transports").value_or("");
}

void identify_jsrun(const Environment& environment, Launch& launch) {
  launch.launcher = "jsrun";
  identify_pmix(environment, launch);
}

/// Hydra has no job id, but one proxy process starts a job's ranks on a host. The socket that it hands down names it,
/// even through a wrapper script.
void identify_hydra(const Environment& environment, Launch& launch) {
  launch.launcher = "MPICH";
  if (launch.local_size != launch.size) return;
  ucred proxy{::getppid(), 0, 0};
  socklen_t length = sizeof proxy;
  ::getsockopt(parse_number<int>(environment("PMI_FD").value_or("")).value_or(-1), SOL_SOCKET, SO_PEERCRED, &proxy,
               &length);
  // Containers repeat process ids, and show 0 for a process outside.
  struct stat pid_namespace {};
  ::stat("/proc/self/ns/pid", &pid_namespace);
  launch.job_id =
      environment("PMI_PORT").value_or(proxy.pid > 0 ? fmt::format("{}@{}", proxy.pid, pid_namespace.st_ino) : "");
}

/// A job's id is unique only within its instance of Flux, whose address differs from node to node.
void identify_flux(const Environment& environment, Launch& launch) {
  launch.launcher = "Flux";
  launch.job_id = environment("FLUX_JOB_ID").value_or("");
  launch.secret = environment("PMI_SHARED_SECRET").value_or("");
  launch.has_several_hosts = environment("FLUX_JOB_NNODES").value_or("1") != "1";
  if (environment("FLUX_JOB_NNODES") != "1") return;
  launch.local_size = launch.size;
  launch.job_id += environment("FLUX_URI").value_or("");
}

void identify_pals(const Environment& environment, Launch& launch) {
  launch.launcher = "PALS";
  launch.job_id = environment("PALS_APID").value_or("");
  launch.secret = environment("PMI_SHARED_SECRET").value_or("");
}

/// Ranks fill RANKWIRE_PORTS from its start, so meetings keep to its upper half.
PortRange ports_for_meetings(const Environment& environment) {
  const PortRange given = read_port_range(environment);
  if (given.first != 0) return {(given.first + given.last + 1) / 2, given.last};
  return {20000, 28999};  // below PyTorch's default, and below the ephemeral range
}

/// srun names no bootstrap address, so it is the step's first node, at a port that the step's id picks.
void identify_slurm(const Environment& environment, Launch& launch) {
  const auto value = [&](const char* name) { return environment(name).value_or(""); };
  launch.launcher = kSrun;
  launch.job_id = fmt::format("{}.{}", value("SLURM_JOB_ID"), value("SLURM_STEP_ID"));
  launch.local_size =
      slurm_tasks_on_node(value("SLURM_STEP_TASKS_PER_NODE"), parse_number<int>(value("SLURM_NODEID")).value_or(-1));
  launch.master_host = slurm_master(launch.master_host, value("SLURM_STEP_NODELIST"), value("SLURM_JOB_NODELIST"));
  if (launch.master_port != 0) return;
  const PortRange ports = ports_for_meetings(environment);
  launch.master_port = ports.first + static_cast<int>(digest_of(launch.job_id) % (ports.last - ports.first + 1));
}

/// These start one process a node, which is expected to start that node's ranks.
struct NodeLauncher {
  Launcher launcher;
  std::string_view prefix;
};

constexpr std::array kNodeLaunchers = {
    NodeLauncher{{"NODE_RANK", "NNODES", nullptr, nullptr,
                  [](const Environment&, Launch& launch) { launch.launcher = "NNODES"; }},
                 ""},
    // Kubeflow sets these in each pod, as arguments for torchrun.
    NodeLauncher{{"PET_NODE_RANK", "PET_NNODES", nullptr, nullptr,
                  [](const Environment&, Launch& launch) { launch.launcher = "Kubeflow"; }},
                 "PET_"},
};

constexpr std::array kLaunchers = {
    Launcher{"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", identify_plain},
    Launcher{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE",
             identify_open_mpi},
    Launcher{"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", identify_hydra},
    Launcher{"FLUX_TASK_RANK", "FLUX_JOB_SIZE", "FLUX_TASK_LOCAL_ID", nullptr, identify_flux},
    Launcher{"JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE", "JSM_NAMESPACE_LOCAL_RANK", "JSM_NAMESPACE_LOCAL_SIZE",
             identify_jsrun},
    Launcher{"PALS_RANKID", "PMI_SIZE", "PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE", identify_pals},
    // Not SLURM_NTASKS, which a batch script has too, though it is one process.
    Launcher{"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", nullptr, identify_slurm},
};

/// Whether srun has set this launcher's variable too, for the sake of an MPI library.
bool is_from_srun(const char* rank, const Environment& environment) {
  const auto tasks = environment("SLURM_STEP_NUM_TASKS");
  return tasks && environment(rank) == environment("SLURM_PROCID") && environment("PMI_SIZE").value_or(*tasks) == tasks;
}

bool is_imitated(const Launcher& launcher, const Environment& environment) {
  if (launcher.identify == identify_pals) return is_from_srun(launcher.rank, environment);
  return launcher.identify == identify_hydra && !environment(launcher.local_size) &&
         (is_from_srun(launcher.rank, environment) || environment("FLUX_TASK_RANK") || environment("PALS_RANKID"));
}

bool describes_the_job(const Launcher& launcher, const Environment& environment) {
  return environment(launcher.rank) && environment(launcher.size) && !is_imitated(launcher, environment);
}

/// A variable that shows a launcher which does not give the job's size.
const char* find_sign_of_launcher(const Environment& environment) {
  for (const char* name :
       {"PMI_ID", "MV2_COMM_WORLD_RANK", "OMPI_COMM_WORLD_RANK", "FLUX_TASK_RANK", "JSM_NAMESPACE_RANK"}) {
    if (environment(name)) return name;
  }
  // srun sets the rest itself, and so does an MPI_Init that finds no launcher.
  const bool is_in_step = environment("SLURM_STEP_NUM_TASKS") && environment("SLURM_PROCID");
  const bool is_other_pmix = !is_in_step || !environment("PMIX_NAMESPACE").value_or("slurm").starts_with("slurm");
  for (const char* name : {"PALS_RANKID", "ALPS_APP_PE", "PMI_RANK"}) {
    if (environment(name) && !is_from_srun(name, environment)) return name;
  }
  return is_other_pmix && environment("PMIX_RANK") && environment("OMPI_MCA_ess") != "singleton" ? "PMIX_RANK"
                                                                                                 : nullptr;
}

/// Whether RANK and WORLD_SIZE only repeat srun's values, as after the hook that Pyxis runs for PyTorch's images.
bool repeats_srun(const Environment& environment) {
  const auto describes = [&](const Launcher& launcher) { return describes_the_job(launcher, environment); };
  return describes(kLaunchers.back()) && environment("RANK") == environment("SLURM_PROCID") &&
         environment("WORLD_SIZE") == environment("SLURM_STEP_NUM_TASKS") && !environment("LOCAL_WORLD_SIZE") &&
         !environment("TORCHELASTIC_RUN_ID") && std::ranges::count_if(kLaunchers, describes) == 2 &&
         find_sign_of_launcher(environment) == nullptr;
}

/// Kubeflow's PyTorchJob gives each pod its own number as RANK. Whatever starts ranks inside a pod adds local ones.
bool is_pod_of_pytorch_job(const Environment& environment) {
  if (!environment("RANK") || environment("LOCAL_RANK") || environment("LOCAL_WORLD_SIZE")) return false;
  if (environment("PET_NNODES")) return environment("RANK") == environment("PET_NODE_RANK");
  // Early releases, and Volcano, set no variables for torchrun, and WORLD_SIZE counts pods. All pods must decide alike,
  // so it goes by the master's name, which only the master itself may be given as localhost.
  std::string master = environment("MASTER_ADDR").value_or("");
  if (master == "localhost") master = environment("HOSTNAME").value_or("");
  return environment("KUBERNETES_SERVICE_HOST") && master.substr(0, master.find('.')).ends_with("-master-0");
}

Error too_little_said(const char* name, const Environment& environment) {
  return invalid_argument(
      "{} is '{}', so a launcher has started this process, but it does not say how many ranks the job has. Set RANK, "
      "WORLD_SIZE, MASTER_ADDR and MASTER_PORT for each; for a job of one, RANK=0 WORLD_SIZE=1 LOCAL_WORLD_SIZE=1",
      name, environment(name).value_or(""));
}

Result<std::optional<int>> read_number(const Environment& environment, const char* name, int least, int most) {
  const auto text = name != nullptr ? environment(name) : std::nullopt;
  if (!text) return std::optional<int>();
  const auto number = parse_number<int>(*text);
  if (!number || *number < least || *number > most) {
    return invalid_argument("{} is '{}'; it must be a whole number from {} to {}", name, *text, least, most);
  }
  return number;
}

Result<Launch> read_launch(const Launcher& launcher, const Environment& environment) {
  Launch launch;
  RW_ASSIGN(const auto size, read_number(environment, launcher.size, 1, kMaxRanks));
  launch.size = *size;
  RW_ASSIGN(const auto rank, read_number(environment, launcher.rank, 0, launch.size - 1));
  launch.rank = *rank;
  RW_ASSIGN(launch.local_size, read_number(environment, launcher.local_size, 1, kMaxRanks));
  RW_ASSIGN(launch.local_rank, read_number(environment, launcher.local_rank, 0, kMaxRanks));
  RW_TRY(read_master(environment, launch));
  launcher.identify(environment, launch);
  return launch;
}

/// RANK and WORLD_SIZE say nothing of which job they belong to. An outer launcher does, if it has started all ranks, or
/// one process on each of their hosts.
void add_outer_identity(const Environment& environment, Launch& launch) {
  for (const Launcher& launcher : std::span(kLaunchers).subspan(1)) {
    if (!describes_the_job(launcher, environment)) continue;
    const Result<Launch> outer = read_launch(launcher, environment);
    if (!outer.ok()) continue;
    const bool is_per_host = outer->local_size == 1 && environment("GROUP_WORLD_SIZE") == std::to_string(outer->size);
    if (outer->size != launch.size && !is_per_host) continue;
    if (!outer->job_id.empty()) launch.job_id += (launch.job_id.empty() ? "" : "/") + outer->job_id;
    launch.secret = outer->secret;
    return;
  }
}

Error not_started(const std::string& per_node, const Environment& environment) {
  return invalid_argument(
      "{} is '{}', but this process is the only one that its node has started. Start it with torchrun, or set RANK and "
      "WORLD_SIZE for each rank",
      per_node, environment(per_node.c_str()).value_or(""));
}

struct Ranks {
  std::optional<Launch> launch;
  bool may_be_part = false;  ///< The job has at most one rank, and nothing rules out that it is part of a larger one.
};

Result<Ranks> detect_ranks(const Environment& environment) {
  Ranks alone = {std::nullopt, true};
  for (const Launcher& launcher : kLaunchers) {
    // A launcher that runs inside an allocation starts its daemons with srun, whose variables its ranks inherit.
    if (launcher.identify == identify_slurm) {
      if (const char* sign = find_sign_of_launcher(environment)) return too_little_said(sign, environment);
    }
    if (!describes_the_job(launcher, environment)) continue;
    RW_ASSIGN(Launch launch, read_launch(launcher, environment));
    if (launcher.identify == identify_plain && launch.size > 1 && repeats_srun(environment)) {
      RW_ASSIGN(Launch step, read_launch(kLaunchers.back(), environment));
      if (launch.local_rank) step.local_rank = launch.local_rank;
      return Ranks{step};
    }
    if (launcher.identify == identify_plain) add_outer_identity(environment, launch);
    // Containers often carry RANK=0 and WORLD_SIZE=1, which must not split a job that mpirun or srun starts in them.
    // And scripts often start each node's share with an srun of its own.
    const bool may_be_part =
        launch.size == 1 && (launcher.identify == identify_plain ? !launch.local_size : launch.launcher == kSrun);
    if (!may_be_part) return Ranks{launch, launch.size == 1 && launcher.identify != identify_plain};
    alone.launch = std::move(launch);
  }
  // Half a description must not pass for a job of one rank, whose sums would look right.
  if (environment("RANK") && !environment("WORLD_SIZE"))
    return invalid_argument("RANK is set but WORLD_SIZE is not; set both, or neither");
  if (environment("WORLD_SIZE").value_or("1") != "1") {
    return invalid_argument("WORLD_SIZE is set but RANK is not; set both, or neither");
  }
  return alone;
}

const NodeLauncher* find_node_launcher(const Environment& environment) {
  const auto has_several = [&](const NodeLauncher& any) { return environment(any.launcher.size).value_or("1") != "1"; };
  const auto* found = std::ranges::find_if(kNodeLaunchers, has_several);
  return found != kNodeLaunchers.end() ? found : nullptr;
}

Result<Launch> read_nodes(const NodeLauncher& nodes, const Environment& environment) {
  const auto& [launcher, prefix] = nodes;
  // An elastic job has a range of sizes, such as 2:4, and its nodes get their ranks from torchrun.
  if (environment(launcher.size)->find(':') != std::string::npos) return too_little_said(launcher.size, environment);
  if (!environment(launcher.rank))
    return invalid_argument("{} is set but {} is not; set both, or neither", launcher.size, launcher.rank);
  return read_launch(launcher, [&, prefix = prefix](const char* name) {
    const auto own = std::string_view(name).starts_with("MASTER_")
                         ? environment(fmt::format("{}{}", prefix, name).c_str())
                         : std::nullopt;
    return own ? own : environment(name);
  });
}

}  // namespace

std::vector<Allocation> read_allocations(const Environment& environment) {
  std::vector<Allocation> allocations;
  for (const char* variable : {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"}) {
    if (const auto id = environment(variable)) allocations.push_back({variable, *id});
  }
  return allocations;
}

Status read_master(const Environment& environment, Launch& launch) {
  RW_ASSIGN(const auto port, read_number(environment, "MASTER_PORT", 1, 65535));
  launch.master_port = port.value_or(0);
  launch.master_host = environment("MASTER_ADDR").value_or("");
  return {};
}

Result<std::optional<Launch>> detect_launch(const Environment& environment) {
  RW_ASSIGN(Ranks ranks, detect_ranks(environment));
  if (!ranks.may_be_part) return ranks.launch;
  const NodeLauncher* nodes = find_node_launcher(environment);
  if (nodes == nullptr) {
    const bool is_meant = ranks.launch && ranks.launch->local_size;
    if (!is_meant && environment("PET_NPROC_PER_NODE").value_or("1") != "1")
      return not_started("PET_NPROC_PER_NODE", environment);
    for (const char* name : {"LOCAL_RANK", "NODE_RANK", "PET_NODE_RANK", "SLURM_PROCID"}) {
      if (!is_meant && environment(name).value_or("0") != "0") return too_little_said(name, environment);
    }
    return ranks.launch;
  }
  RW_ASSIGN(std::optional<Launch> launch, read_nodes(*nodes, environment));
  const std::string per_node = fmt::format("{}NPROC_PER_NODE", nodes->prefix);
  if (environment(per_node.c_str()).value_or("1") != "1") return not_started(per_node, environment);
  if (environment("LOCAL_RANK")) return too_little_said("LOCAL_RANK", environment);
  launch->local_rank = 0;
  launch->local_size = 1;
  return launch;
}

Result<std::optional<Launch>> detect_node_launch(const Environment& environment) {
  if (is_pod_of_pytorch_job(environment)) {
    // As Kubeflow's later trainer would describe it.
    return detect_node_launch([&](const char* name) -> std::optional<std::string> {
      const std::string_view asked = name;
      if (asked == "RANK" || asked == "WORLD_SIZE") return std::nullopt;
      if (std::optional<std::string> value = environment(name)) return value;
      return asked == "PET_NODE_RANK" ? environment("RANK")
             : asked == "PET_NNODES"  ? environment("WORLD_SIZE")
                                      : std::nullopt;
    });
  }
  RW_ASSIGN(Ranks ranks, detect_ranks(environment));
  if (const NodeLauncher* nodes = find_node_launcher(environment); nodes != nullptr && ranks.may_be_part) {
    RW_ASSIGN(ranks.launch, read_nodes(*nodes, environment));
    return ranks.launch;
  }
  if (ranks.may_be_part && (environment("PET_NPROC_PER_NODE") || environment("PET_NNODES"))) {
    Launch only_node;
    only_node.launcher = "Kubeflow";
    return std::optional(only_node);
  }
  const bool has_one_task_a_node = ranks.launch && ranks.launch->launcher == kSrun &&
                                   environment("SLURM_STEP_NUM_NODES") == environment("SLURM_STEP_NUM_TASKS");
  return has_one_task_a_node ? ranks.launch : std::nullopt;
}

}  // namespace rw::bootstrap
