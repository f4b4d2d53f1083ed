#include <ctime>
#include <filesystem>
#include <numeric>
#include <thread>

#include "cli/commands.hpp"
#include "cli/role.hpp"
#include "diagnose/cable_review.hpp"
#include "diagnose/device_choice.hpp"
#include "diagnose/judge.hpp"
#include "diagnose/measure.hpp"
#include "diagnose/units.hpp"
#include "report/files.hpp"
#include "report/reports.hpp"

namespace rw {
namespace {

constexpr Console kConsole = {"Preflight"};

/// After a failure the ranks cannot wait for each other, and torchrun and mpirun end them all when the first exits.
constexpr Duration kTimeForReporter = std::chrono::seconds(2);

std::string local_time(const char* format) {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  char text[64];
  return {text, std::strftime(text, sizeof text, format, ::localtime_r(&now, &parts))};
}

Error invalid_config(const Status& cause) { return invalid_argument("invalid perf config: {}", cause.message()); }

std::string report_name(const PreflightCommand& command, std::size_t nodes) {
  return command.report_file_name.value_or(fmt::format("preflight-{}N-{}", nodes, local_time("%Y%m%d-%H%M%S")));
}

Backend required_backend(const PreflightConfig& config) {
  return config.perf ? config.perf->backend.value_or(Backend::kRankwire) : Backend::kRankwire;
}

/// One rank's part in a preflight run. All ranks build the same Diagnosis, so any survivor can write the report.
class PreflightRank {
 public:
  PreflightRank(const PreflightCommand& command, const PreflightConfig& config, const Role& role, const HostFacts& host)
      : command_(command),
        config_(config),
        role_(role),
        own_{role.launch->rank, host, read_variables(process_environment)} {
    diagnosis_.generated = local_time("%FT%T%z");
    diagnosis_.world_size = role.launch->size;
    diagnosis_.sections = config.sections;
    diagnosis_.notes = config.warnings;
    diagnosis_.nodes = group_by_host({own_});
    if (role.local_ranks == role.launch->size) {
      diagnosis_.nodes.front().ranks.resize(role.launch->size);
      std::iota(diagnosis_.nodes.front().ranks.begin(), diagnosis_.nodes.front().ranks.end(), 0);
    }
    if (config.perf) {
      for (const PerfTest* test : config.perf->tests) {
        diagnosis_.tests.push_back({test, Outcome::kSkipped, "the job failed before its turn"});
      }
    }
  }

  int run() {
    if (own_.rank == 0) start();
    rw_options options = RW_OPTIONS_INIT;
    options.timeout = command_.dist_timeout_sec;
    const Result<Team> job = Team::join(&options);
    if (!job.ok()) return fail_to_start(job.status());
    if (const Status met = meet(*job); !met.ok()) return fail_to_start(job->give_up(met));
    if (const Status fits = check_nodes(); !fits.ok()) return kConsole.fail(invalid_config(fits), kExitCouldNotRun);
    if (const Status tested = run_tests(*job); !tested.ok()) return fail(job->give_up(tested), kExitFailed);

    judge(diagnosis_, {});
    const Result<std::vector<bool>> written = job->gather(own_.rank != 0 || publish());
    if (!written.ok()) return fail(written.status(), kExitFailed);
    if (nothing_ran(diagnosis_)) return kExitCouldNotRun;
    return written->front() && worst_level(diagnosis_.findings) != Level::kFail ? kExitPassed : kExitFailed;
  }

 private:
  void say(const std::string& line) const {
    if (own_.rank == 0) kConsole.say(line);
  }

  void start() {
    for (const std::string& warning : config_.warnings) kConsole.complain("WARN: " + warning);
    judge(diagnosis_, {});
    if (const Status started = start_reports(diagnosis_, stem()); !started.ok())
      kConsole.complain("WARN: " + started.message());
  }

  Status meet(const Team& job) {
    RW_ASSIGN(const std::vector<std::string> names, job.gather(name_));
    name_ = names.front();
    RW_ASSIGN(ranks_, job.gather(own_));
    diagnosis_.nodes = group_by_host(ranks_);
    RW_ASSIGN(diagnosis_.links, survey_links(job, own_.host.name));
    RW_ASSIGN(const auto plan, job.plan());
    diagnosis_.dead_links = find_dead_links(*plan, Level::kFail);
    say(fmt::format("{} on {}", count_of(job.size(), "rank"), count_of(diagnosis_.nodes.size(), "host")));
    for (const LinkUse& use : diagnosis_.links) {
      say(fmt::format("transport {} for {}: {}", use.transport, count_of(use.pairs, "pair"), use.reason));
    }
    return {};
  }

  /// Not every launcher says beforehand how many ranks a host has.
  Status check_nodes() const {
    if (!config_.perf) return {};
    for (const Node& node : diagnosis_.nodes) {
      RW_TRY(check_fits_node(*config_.perf, static_cast<int>(node.ranks.size()), node.host.usable_bytes()));
    }
    return {};
  }

  /// An NCCL that does not work is an error only if it was asked for.
  Result<std::optional<Team>> join_nccl(const Team& job, const Accelerator* gpu) {
    const std::optional<Backend> asked = config_.perf->backend;
    if (gpu == nullptr || job.size() == 1 || asked == Backend::kRankwire) return std::optional<Team>();
    Result<Team> joined = join_through_nccl(*gpu);
    if (joined.ok()) return std::optional(std::move(*joined));
    if (asked) return joined.status();
    diagnosis_.notes.push_back("NCCL was not measured: " + joined.status().message());
    say(diagnosis_.notes.back());
    return std::optional<Team>();
  }

  Status run_tests(const Team& job) {
    if (!config_.perf) return {};
    RW_ASSIGN(const std::unique_ptr<Accelerator> gpu,
              choose_accelerator(job, role_.settings, required_backend(config_)));
    say(gpu ? fmt::format("the tests run on device memory: {}", gpu->path_reason(job))
            : "the tests run on host memory");
    diagnosis_.on_gpus = gpu != nullptr;
    for (int i = 0; const char* failure = rw_comm_device_finding(job.handle(), i); ++i) {
      diagnosis_.gpu_failures.emplace_back(failure);
    }
    RW_ASSIGN(const std::optional<Team> nccl_job, join_nccl(job, gpu.get()));
    const TestBed bed = {job,
                         ranks_,
                         diagnosis_.nodes,
                         *config_.perf,
                         role_.settings.reduction == Reduction::kFastest,
                         [&](const TestRun& run, auto groups) { say(progress_line(run, groups)); },
                         gpu.get(),
                         nccl_job ? &*nccl_job : nullptr};
    for (TestRun& run : diagnosis_.tests) {
      RW_TRY(run_test(bed, run));
      if (run.outcome != Outcome::kSkipped) say(fmt::format("{} done in {:.1f}s", run.test->token, run.seconds));
    }
    return {};
  }

  int fail_to_start(const Status& failure) {
    const HostPort master =
        role_.settings.master.value_or(HostPort{role_.launch->master_host, role_.launch->master_port});
    diagnosis_.start_failure = {
        command_.dist_timeout_sec > 0 ? command_.dist_timeout_sec : to_seconds(role_.settings.timeout),
        master.host.empty() ? "none named" : fmt::format("{}:{}", master.host, master.port), failure.message()};
    kConsole.complain("ERROR: distributed init failed: " + failure.message());
    return fail(failure, kExitCouldNotRun);
  }

  int fail(const Status& failure, int exit_status) {
    judge(diagnosis_, failure);
    if (reporting_rank(diagnosis_, failure).value_or(own_.rank) == own_.rank) {
      publish();
    } else {
      std::this_thread::sleep_for(kTimeForReporter);
    }
    return exit_status;
  }

  /// Writes the reports and prints the verdict. False if a file could not be written.
  bool publish() const {
    const Result<std::vector<std::string>> paths = write_reports(diagnosis_, stem());
    write_now(stdout, "\n" + render_terminal(verdict_report(diagnosis_)) + "\n");
    for (const std::string& line : status_lines(diagnosis_)) kConsole.complain(line);
    if (!paths.ok()) {
      kConsole.complain("ERROR: " + paths.status().message());
      return false;
    }
    for (const std::string& path : *paths) kConsole.say("Report: " + path);
    if (!command_.disable_pdf) kConsole.say("This version writes no PDF (--disable-pdf hides this line).");
    kConsole.say(fmt::format("Verdict: {}", status_name(worst_level(diagnosis_.findings))));
    return true;
  }

  std::string stem() const { return (std::filesystem::absolute(command_.dump_path) / name_).lexically_normal(); }

  const PreflightCommand& command_;
  const PreflightConfig& config_;
  const Role& role_;
  RankView own_;
  /// Needed before the ranks meet, so the number of nodes in it is the launcher's word.
  std::string name_ =
      report_name(command_, divide_up(role_.launch->size, role_.local_ranks.value_or(role_.launch->size)));
  std::vector<RankView> ranks_;
  Diagnosis diagnosis_;
};

Status check_can_run(const PreflightCommand& command, const PreflightConfig& config, const Role& role,
                     const HostFacts& host) {
  RW_TRY(check_device_exists(role.settings, required_backend(config)));
  if (config.perf && role.local_ranks) {
    const Status fits = check_fits_node(*config.perf, *role.local_ranks, host.usable_bytes());
    if (!fits.ok()) return invalid_config(fits);
  }
  return prepare_report_directory(command.dump_path, report_name(command, 1));
}

}  // namespace

int execute(const PreflightCommand& command) {
  const Result<PreflightConfig> config = resolve_preflight(command.flags);
  if (!config.ok()) return kConsole.fail(invalid_config(config.status()), kExitCouldNotRun);
  export_device(command.device);
  const HostFacts host = read_host();
  const Result<Role> role = choose_role(process_environment, host, command.ranks_per_node);
  if (const Status ready = role.ok() ? check_can_run(command, *config, *role, host) : role.status(); !ready.ok()) {
    return kConsole.fail(ready, kExitCouldNotRun);
  }
  if (!role->launch) return start_own_ranks(*role, command.arguments, kConsole);
  return PreflightRank(command, *config, *role, host).run();
}

}  // namespace rw
