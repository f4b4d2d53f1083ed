#include "rankwire/smoke/screen.hpp"

#include <sys/timex.h>
#include <unistd.h>

#include <filesystem>
#include <set>

#include "rankwire/smoke/node_verdict.hpp"
#include "rankwire/topo/topo.hpp"
#include "util/random.hpp"
#include "util/socket.hpp"
#include "util/text.hpp"

namespace rw::tool::smoke {
namespace {

class Screening {
 public:
  Screening(const SmokeConfig& config, const std::function<void()>& on_tick, const topology::system::SystemRoot& root)
      : config_(config), on_tick_(on_tick), root_(root) {}

  Result<topology::HostFacts> survey() const {
    return ask<topology::HostFacts>([&](const BeginStep& begin) {
      // read_host() has a deadline for each of NVML, amdgpu and libibverbs. This one is for all else.
      begin("reading the node's facts", 3 * driver_timeout_ + std::chrono::seconds(10));
      return encode(topology::read_host(root_, driver_timeout_));
    });
  }

  Result<std::vector<GpuEvidence>> test_gpus(const topology::HostFacts& host) const {
    const topology::Machine& machine = host.machine;
    RW_ASSIGN(const std::vector<int> gpus, find_gpus(machine, topology::visible_gpus(machine, host.cuda_variables)));
    std::vector<GpuEvidence> all;
    std::vector<ChildTask> tasks;
    std::vector<int> ordinals;
    for (const int gpu : gpus) {
      const int ordinal = static_cast<int>(all.size());
      all.push_back({gpu});
      if (!should_test(machine, gpu)) continue;
      ordinals.push_back(ordinal);
      tasks.emplace_back([&, gpu, ordinal](const BeginStep& begin) {
        return encode(try_gpu(
            ordinal, config_, [&] { return topology::read_health(root_, machine, gpu); }, begin));
      });
    }
    const std::vector<ChildOutcome> outcomes = run_in_children(tasks, on_tick_);
    for (std::size_t i = 0; i < outcomes.size(); ++i) {
      const Result<GpuTrial> trial = outcomes[i].as<GpuTrial>();
      GpuEvidence& evidence = all[ordinals[i]];
      evidence.trial = trial.ok() ? *trial : GpuTrial{trial.status().message()};
      evidence.timed_out = trial.status().code() == RW_ERROR_TIMEOUT;
      evidence.seconds = outcomes[i].seconds;
    }
    return all;
  }

  AllReduceResult reduce_among(int gpus) const {
    Result<Socket> free_port = Socket::bind({"127.0.0.1", 0});
    if (!free_port.ok()) return {"FAIL", {}, free_port.status().message()};
    const std::string master = std::exchange(*free_port, Socket()).local_address().text();
    const std::string job_id = random_name();
    std::vector<ChildTask> tasks(gpus);
    for (int rank = 0; rank < gpus; ++rank) {
      tasks[rank] = [&, rank](const BeginStep& begin) {
        return encode(try_all_reduce(rank, gpus, master, job_id, config_, begin));
      };
    }
    AllReduceResult result;
    for (const ChildOutcome& outcome : run_in_children(tasks, on_tick_)) {
      const Result<AllReduceResult> own = outcome.as<AllReduceResult>();
      if (!own.ok()) return {own.status().code() == RW_ERROR_TIMEOUT ? "TIMEOUT" : "FAIL", {}, own.status().message()};
      if (result.error.empty()) result = *own;
    }
    return result;
  }

 private:
  template <class T>
  Result<T> ask(const ChildTask& task) const {
    return run_in_children({task}, on_tick_).front().as<T>();
  }

  /// In the runtime's order. Where the variables do not settle that, CUDA is asked.
  Result<std::vector<int>> find_gpus(const topology::Machine& machine, const topology::VisibleGpus& visible) const {
    if (visible.gpus && (visible.order_known || config_.skip_gpu_tests)) return *visible.gpus;
    if (machine.driver != topology::gpus::DriverState::kAnswered) return std::vector<int>();
    if (config_.skip_gpu_tests) return make_error(RW_ERROR_UNAVAILABLE, "{}", visible.doubt);
    return ask<std::vector<int>>([&](const BeginStep& begin) -> Result<std::string> {
      begin("asking CUDA for its GPUs", 4 * from_seconds(config_.gpu_step_seconds));
      RW_ASSIGN(const std::vector<int> gpus, topo::ask_cuda_for_gpus(machine));
      return encode(gpus);
    });
  }

  /// A GPU that is at work for someone has failed already, and is left in peace.
  bool should_test(const topology::Machine& machine, int gpu) const {
    const std::optional<GpuHealth>& health = machine.gpus[gpu].health;
    const bool is_busy = health && health->used_bytes >= busy_rules_of(config_).used_bytes;
    return !config_.skip_gpu_tests && machine.driver == topology::gpus::DriverState::kAnswered && !is_busy;
  }

  const SmokeConfig& config_;
  const std::function<void()>& on_tick_;
  const topology::system::SystemRoot& root_;
  Duration driver_timeout_ =
      config_.driver_seconds ? from_seconds(*config_.driver_seconds) : topology::default_driver_timeout();
};

/// None of them is run.
std::vector<Tool> find_tools(const std::string& required) {
  std::set<std::string_view> names(kInventoryTools.begin(), kInventoryTools.end());
  const std::vector<std::string_view> asked = split(required, ',');
  names.insert(asked.begin(), asked.end());
  const std::string directories = process_environment("PATH").value_or("");
  std::vector<Tool> tools;
  for (const std::string_view name : names) {
    Tool& tool = tools.emplace_back(Tool{std::string(name), "", std::ranges::count(asked, name) > 0});
    for (const std::string_view directory : split(directories, ':')) {
      const std::filesystem::path path = std::filesystem::path(directory) / name;
      std::error_code ignored;
      if (tool.path.empty() && is_regular_file(path, ignored) && ::access(path.c_str(), X_OK) == 0) tool.path = path;
    }
  }
  return tools;
}

/// The kernel knows whether a time daemon steers it, even where a container hides the daemon.
ClockFacts read_clock() {
  ClockFacts clock = {std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count()};
  if (timex state{}; ::adjtimex(&state) >= 0) clock.is_synchronised = (state.status & STA_UNSYNC) == 0;
  return clock;
}

NodeResult examine(const std::string& host, const SmokeConfig& config, const std::function<void()>& on_tick,
                   const topology::system::SystemRoot& root) {
  const Screening screening(config, on_tick, root);
  const Result<topology::HostFacts> facts = screening.survey();
  if (!facts.ok()) {
    NodeResult result = {host};
    result.findings = {make_finding(Code::kSurveyFailed, {host}, facts.status().message(),
                                    "Look in dmesg for a driver or a file system that hangs, and reboot.")};
    return result;
  }

  Evidence evidence = {{*facts, read_variables(process_environment)}, screening.test_gpus(*facts)};
  evidence.node.host.name = host;
  const auto is_sound = [](const GpuEvidence& gpu) { return gpu.trial.ran && gpu.trial.fault.empty(); };
  if (config.measure && evidence.gpus.ok() && evidence.gpus->size() > 1 &&
      std::ranges::all_of(*evidence.gpus, is_sound)) {
    evidence.all_reduce = screening.reduce_among(static_cast<int>(evidence.gpus->size()));
  }
  // Last, so that it has what the tests have provoked.
  if (!config.skip_kernel_log)
    evidence.kernel_log = topology::system::read_kernel_log(root, to_seconds(Clock::now().time_since_epoch()));
  evidence.tools = find_tools(config.required_tools);
  return judge_node(std::move(evidence), config);
}

}  // namespace

NodeResult screen_node(const std::string& host, const SmokeConfig& config, const std::function<void()>& on_tick,
                       const topology::system::SystemRoot& root) {
  const Clock::time_point start = Clock::now();
  NodeResult result = examine(host, config, on_tick, root);
  result.node_rank = 0;
  result.clock = read_clock();
  result.seconds = to_seconds(Clock::now() - start);
  return result;
}

}  // namespace rw::tool::smoke
