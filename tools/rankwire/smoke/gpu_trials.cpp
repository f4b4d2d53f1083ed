#include <future>
#include <thread>

#include "rankwire/devices/device_choice.hpp"
#include "rankwire/measure/bench.hpp"
#include "rankwire/model/units.hpp"
#include "rankwire/smoke/screen.hpp"

namespace rw::tool::smoke {
namespace {

constexpr std::size_t kPieceBytes = 8 * kMebibyte;
constexpr std::size_t kPieces = 32;
constexpr std::size_t kCheckedOrder = 1024;
constexpr measure::Repeats kRepeats = {5, 20};

/// Each piece has a pattern of its own, and all are written before any is read, so that a wrong address shows too.
Status check_memory(const devices::Accelerator& gpu, std::byte* memory) {
  constexpr std::size_t kElements = kPieceBytes / sizeof(std::int32_t);
  const auto pattern = [](std::uint32_t piece) { return devices::Pattern::of_rank({RW_F32, RW_SUM, piece}, 0); };
  std::vector<std::byte> host(kPieceBytes);
  for (std::size_t piece = 0; piece < kPieces; ++piece) {
    pattern(piece).fill(host.data(), kElements);
    RW_TRY(gpu.copy(memory + piece * kPieceBytes, host.data(), kPieceBytes));
  }
  std::uint64_t wrong = 0;
  for (std::size_t piece = 0; piece < kPieces; ++piece) {
    RW_TRY(gpu.copy(host.data(), memory + piece * kPieceBytes, kPieceBytes));
    wrong += pattern(piece).count_wrong(host.data(), kElements);
  }
  if (wrong == 0) return {};
  return make_error(RW_ERROR_MISMATCH, "{} of its memory came back changed", count_of(wrong, "word"));
}

Result<std::unique_ptr<devices::Workload>> checked_gemm(const devices::Accelerator& gpu, std::size_t order) {
  RW_ASSIGN(std::unique_ptr<devices::Workload> gemm, gpu.make_gemm(order));
  gemm->prepare(1);
  RW_TRY(gemm->call());
  if (gemm->count_wrong() > 0) return make_error(RW_ERROR_MISMATCH, "a product of order {} came out wrong", order);
  return gemm;
}

Result<double> median_tflops(devices::Workload& gemm, double order) {
  std::vector<double> seconds;
  for (int call = -kRepeats.warmup; call < kRepeats.iterations; ++call) {
    const Clock::time_point start = Clock::now();
    RW_TRY(gemm.call());
    if (call >= 0) seconds.push_back(to_seconds(Clock::now() - start));
  }
  return 2 * order * order * order / upper_median(seconds) / 1e12;
}

/// Keeps the processors and the PCIe link busy meanwhile. `gemm` may be null.
Result<std::vector<GpuHealth>> sample_under_load(const devices::Accelerator& gpu, std::byte* memory,
                                                 devices::Workload* gemm,
                                                 const std::function<GpuHealth()>& read_health) {
  auto sampler = std::async(std::launch::async, [&] {
    std::vector<GpuHealth> samples(3);
    for (GpuHealth& sample : samples) {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      sample = read_health();
    }
    return samples;
  });
  const std::vector<std::byte> host(kPieceBytes);
  while (sampler.wait_for(Duration::zero()) != std::future_status::ready) {
    RW_TRY(gpu.copy(memory, host.data(), host.size()));
    if (gemm != nullptr) RW_TRY(gemm->call());
  }
  return sampler.get();
}

Status run_trial(int ordinal, const SmokeConfig& config, const std::function<GpuHealth()>& read_health,
                 const BeginStep& begin, GpuTrial& trial) {
  // Libraries load from slow file systems, and the GPUs of a node start one after another. That is no fault of a GPU.
  const Duration limit = from_seconds(config.gpu_step_seconds);
  const Duration limit_to_load = 4 * limit;
  begin("starting the GPU", limit_to_load);
  RW_ASSIGN(const std::unique_ptr<devices::Accelerator> gpu, devices::open_accelerator(ordinal, 2 * limit_to_load));
  begin("testing its memory", limit);
  RW_ASSIGN(const std::shared_ptr<std::byte> memory, gpu->allocate(kPieces * kPieceBytes));
  RW_TRY(check_memory(*gpu, memory.get()));
  trial.ran = true;

  begin("multiplying matrices", limit_to_load);
  const auto gemm = checked_gemm(*gpu, config.measure ? config.gemm_order : kCheckedOrder);
  if (!gemm.ok() && gemm.status().code() != RW_ERROR_UNAVAILABLE) return gemm.status();
  if (!gemm.ok()) trial.untested = "no matrices were multiplied: " + gemm.status().message();
  if (config.measure) {
    begin("timing products and copies", limit);
    if (gemm.ok()) {
      RW_ASSIGN(trial.gemm_tflops, median_tflops(**gemm, config.gemm_order));
    }
    RW_ASSIGN(const devices::CopyRates rates, gpu->measure_copies());
    trial.copy_gbs = rates.device_gbs;
  }
  begin("reading its state under load", limit_to_load);
  RW_ASSIGN(trial.under_load, sample_under_load(*gpu, memory.get(), gemm.ok() ? gemm->get() : nullptr, read_health));
  return {};
}

/// Through the vendor's library where that works, since it is what training uses.
Status run_all_reduce(const SmokeConfig& config, AllReduceResult& result) {
  RW_ASSIGN(const Settings settings, read_settings(nullptr, process_environment));
  RW_ASSIGN(const devices::Team job, devices::Team::join(nullptr));
  RW_ASSIGN(const std::unique_ptr<devices::Accelerator> gpu,
            devices::choose_accelerator(job, settings, Backend::kRankwire));
  if (!gpu) return make_error(RW_ERROR_UNAVAILABLE, "a rank found no GPU");
  const auto nccl = devices::open_plain_nccl(job, *gpu, settings.timeout);
  const devices::Accelerator& used = nccl.ok() ? **nccl : *gpu;
  result.library = used.own_transport().value_or("rankwire");

  measure::BenchConfig bench;
  bench.min_bytes = bench.max_bytes = bench.step_bytes = config.all_reduce_mb * kMebibyte;
  bench.repeats = kRepeats;
  bench.types = {RW_BF16};
  bench.ops = {RW_SUM};
  bench.any_order = true;
  bench.gpu = &used;
  std::uint64_t wrong = 0;
  RW_TRY(measure::run_bench(job, bench, [&](const measure::BenchRow& row) {
    result.gbs = row.in_place.busbw_gbs;
    wrong = *row.in_place.wrong + *row.out_of_place.wrong;
  }));
  RW_TRY(job.barrier());
  return wrong == 0 ? Status() : make_error(RW_ERROR_MISMATCH, "it gave {}", count_of(wrong, "wrong element"));
}

/// This build cannot run here, which says nothing of the node.
bool is_our_lack(const Status& status) {
  return status.cause() == ErrorCause::kBuiltWithoutCuda || status.cause() == ErrorCause::kNoKernelsForGpu;
}

}  // namespace

GpuTrial try_gpu(int ordinal, const SmokeConfig& config, const std::function<GpuHealth()>& read_health,
                 const BeginStep& begin) {
  GpuTrial trial;
  const Status status = run_trial(ordinal, config, read_health, begin, trial);
  if (!status.ok()) (is_our_lack(status) ? trial.untested : trial.fault) = status.message();
  return trial;
}

AllReduceResult try_all_reduce(int rank, int size, const std::string& master, const std::string& job_id,
                               const SmokeConfig& config, const BeginStep& begin) {
  begin("reducing", from_seconds(config.all_reduce_seconds));
  // The library gives up first, because it can say which rank is at fault.
  const std::vector<Variable> variables = {{"RANK", std::to_string(rank)},
                                           {"LOCAL_RANK", std::to_string(rank)},
                                           {"WORLD_SIZE", std::to_string(size)},
                                           {"LOCAL_WORLD_SIZE", std::to_string(size)},
                                           {"RANKWIRE_MASTER", master},
                                           {"RANKWIRE_JOB_ID", job_id},
                                           {"RANKWIRE_DEVICE", "auto"},
                                           {"RANKWIRE_TRANSPORT", "auto"},
                                           {"RANKWIRE_TIMEOUT", fmt::format("{:f}", config.all_reduce_seconds / 2)}};
  for (const Variable& variable : variables) ::setenv(variable.name.c_str(), variable.value.c_str(), 1);
  AllReduceResult result;
  const Status status = run_all_reduce(config, result);
  result.status = status.ok()                         ? "PASS"
                  : is_our_lack(status)               ? "SKIP"
                  : status.code() == RW_ERROR_TIMEOUT ? "TIMEOUT"
                                                      : "FAIL";
  result.error = status.message();
  return result;
}

}  // namespace rw::tool::smoke
