#include <unistd.h>

#include "rankwire/bench/command.hpp"
#include "rankwire/bench/table.hpp"
#include "rankwire/devices/device_choice.hpp"
#include "rankwire/launch/role.hpp"
#include "rankwire/measure/budget.hpp"
#include "rankwire/measure/link_survey.hpp"

namespace rw::tool::bench {
namespace {

constexpr launch::Console kBenchConsole = {"Bench"};

Status check_fits_job(const measure::BenchConfig& config, const launch::Role& role, const topology::HostFacts& host) {
  RW_TRY(devices::check_device_exists(role.settings, config.backend));
  const int size = role.job_size();
  if (config.root >= size) return invalid_argument("-r is {}; it must be from 0 to {}, or all", *config.root, size - 1);
  return measure::check_buffers_fit(config.max_bytes, role.local_ranks.value_or(1), host.usable_bytes());
}

Result<std::vector<LinkUse>> links_in_use(const devices::Team& job, const devices::Accelerator* gpu,
                                          const topology::HostFacts& host) {
  if (gpu == nullptr) return measure::survey_links(job, host.name, measure::Memory::kHost);
  if (!gpu->own_transport()) return measure::survey_links(job, host.name, measure::Memory::kDevice);
  return std::vector<LinkUse>{{*gpu->own_transport(), gpu->path_reason(job), "", job.size() * (job.size() - 1) / 2}};
}

/// Gives the number of wrong elements.
Result<std::uint64_t> print_table(const devices::Team& job, const measure::BenchConfig& config,
                                  const topology::HostFacts& host) {
  const auto print = [&](const std::string& text) {
    if (job.rank() == 0) launch::write_now(stdout, text);
  };
  BenchRank own{host.name, ::getpid()};
  if (config.gpu != nullptr) own.memory = fmt::format("device {:2} {}", config.gpu->ordinal(), config.gpu->name());
  RW_ASSIGN(const std::vector<BenchRank> ranks, job.gather(own));
  RW_ASSIGN(const std::vector<LinkUse> links, links_in_use(job, config.gpu, host));
  BenchTable table;
  print(BenchTable::header(config, ranks, links));
  RW_TRY(measure::run_bench(job, config, [&](const measure::BenchRow& row) { print(table.row(row)); }));
  print(table.footer());
  RW_TRY(job.barrier());  // A launcher may end every rank as soon as one exits with a failure.
  return table.wrong();
}

/// One table for each backend.
Result<std::uint64_t> print_tables(const devices::Team& job, measure::BenchConfig config, const launch::Role& role,
                                   const topology::HostFacts& host) {
  RW_ASSIGN(const std::unique_ptr<devices::Accelerator> gpu,
            devices::choose_accelerator(job, role.settings, config.backend));
  config.gpu = gpu.get();
  config.any_order = role.settings.reduction == Reduction::kFastest;
  std::uint64_t wrong = 0;
  if (config.backend != Backend::kNccl) {
    RW_ASSIGN(wrong, print_table(job, config, host));
  }
  if (config.backend == Backend::kRankwire) return wrong;
  RW_ASSIGN(const devices::Team nccl_job, devices::join_through_nccl(*gpu));
  config.any_order = true;
  RW_ASSIGN(const std::uint64_t wrong_by_nccl, print_table(nccl_job, config, host));
  return wrong + wrong_by_nccl;
}

}  // namespace

int execute(const BenchCommand& command) {
  const Result<measure::BenchConfig> config = resolve_bench(command.flags);
  if (!config.ok()) return kBenchConsole.fail(config.status(), launch::kExitCouldNotRun);
  launch::export_device(command.device);
  const topology::HostFacts host = topology::read_host();
  const Result<launch::Role> role = launch::choose_role(process_environment, host, command.ranks_per_node);
  if (const Status ready = role.ok() ? check_fits_job(*config, *role, host) : role.status(); !ready.ok()) {
    return kBenchConsole.fail(ready, launch::kExitCouldNotRun);
  }
  if (!role->launch) return launch::start_own_ranks(*role, command.arguments, kBenchConsole);

  const Result<devices::Team> job = devices::Team::join(nullptr);
  if (!job.ok()) return kBenchConsole.fail(job.status(), launch::kExitCouldNotRun);
  const Result<std::uint64_t> wrong = print_tables(*job, *config, *role, host);
  if (!wrong.ok()) {
    const bool could_not_run = wrong.status().code() == RW_ERROR_UNAVAILABLE;
    return kBenchConsole.fail(job->give_up(wrong.status()),
                              could_not_run ? launch::kExitCouldNotRun : launch::kExitFailed);
  }
  return *wrong == 0 ? launch::kExitPassed : launch::kExitFailed;
}

}  // namespace rw::tool::bench
