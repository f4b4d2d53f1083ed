// The kernels against the GPU's own copy. Rates count bytes read and bytes written, on data too large for any cache.
#include <algorithm>

#include "hardware/checks.hpp"
#include "hardware/played_ranks.hpp"

namespace rw::gpu {
namespace {

constexpr std::size_t kOperandBytes = std::size_t{256} << 20;
constexpr std::size_t kPatternBytes = std::size_t{1} << 20;
constexpr double kFoldTarget = 0.85;

Result<double> copy_rate(const Gpu& gpu) {
  constexpr std::size_t kBytes = 2 * kOperandBytes;
  RW_ASSIGN(const vendor::cuda::DeviceMemory memory,
            gpu.allocate_filled(2 * kBytes, ordinary_values(RW_U8, kPatternBytes)));
  const Enqueue copy = [&] {
    return gpu.enqueue_copy(vendor::cuda::pointer_to(memory) + kBytes, vendor::cuda::pointer_to(memory), kBytes);
  };
  RW_ASSIGN(const double seconds, gpu.seconds_of(copy));
  return 2 * kBytes / seconds;
}

Result<double> fold_rate(const Gpu& gpu, rw_dtype type, rw_op op, int ranks) {
  const std::size_t moved = (ranks + 1) * kOperandBytes;
  RW_ASSIGN(const vendor::cuda::DeviceMemory memory, gpu.allocate_filled(moved, ordinary_values(type, kPatternBytes)));
  const std::size_t stride = kernels::vectors_in(kOperandBytes);
  const kernels::FoldCall call{vendor::cuda::pointer_to<kernels::Vector>(memory) + stride,
                               stride,
                               ranks,
                               vendor::cuda::pointer_to(memory),
                               kOperandBytes,
                               type,
                               op};
  RW_ASSIGN(const double seconds, gpu.seconds_of([&] { return gpu.kernels().launch(call, gpu.stream()); }));
  return moved / seconds;
}

/// Each type's share of the copy rate, as a failure if any is below `target`.
Outcome fold_shares(const Gpu& gpu, rw_op op, int ranks, double copy, double target) {
  std::vector<std::string> shares;
  bool met = true;
  for (int type = 0; type < reduce::kTypeCount; ++type) {
    RW_ASSIGN(const double rate, fold_rate(gpu, static_cast<rw_dtype>(type), op, ranks));
    shares.push_back(fmt::format("{} {:.0f}%", reduce::kTypeNames[type], 100 * rate / copy));
    // fp8 is converted in software, which takes longer than moving it. Its share is shown, and has no target.
    met = met && (rate >= target * copy || type == RW_F8E4M3 || type == RW_F8E5M2);
  }
  return require(met, fmt::format("{}", fmt::join(shares, ", ")));
}

/// Ranks that share a GPU share its memory and multiprocessors, so this times the protocol and no link between
/// GPUs. Staged ranks do cross PCIe, but all on one slot.
Outcome played_all_reduce(const Gpu& gpu, int ranks, std::size_t bytes, bool is_staged) {
  const kernels::Geometry geometry = {.channels = is_staged ? 16U : 32U};
  RW_ASSIGN(PlayedRanks played, PlayedRanks::create(gpu, {ranks, bytes, geometry, kPlayedTimeout, is_staged}));
  const Trial trial(RW_BF16, RW_SUM, bytes / sizeof(reduce::Bf16), ranks, 1);
  std::vector<double> microseconds;
  for (const kernels::DeviceAlgorithm algorithm :
       {kernels::DeviceAlgorithm::kOneShot, kernels::DeviceAlgorithm::kTwoShot}) {
    RW_TRY(played.stage(trial, algorithm));
    // Replaying a graph keeps the host's cost of launching out of the figure.
    constexpr int kCalls = 20;
    const Enqueue calls = [&]() -> Status {
      for (int i = 0; i < kCalls; ++i) RW_TRY(played.launch_cooperatively());
      return {};
    };
    RW_ASSIGN(const vendor::cuda::CudaGraphExec graph, gpu.capture(gpu.stream(), calls));
    RW_ASSIGN(const double seconds,
              gpu.seconds_of([&] { return RW_CUDA(gpu.device(), cuGraphLaunch, graph.get(), gpu.stream()); }));
    RW_TRY(played.verify(trial));
    microseconds.push_back(seconds * 1e6 / kCalls);
  }
  return fmt::format("one-shot {:.1f} us, two-shot {:.1f} us", microseconds[0], microseconds[1]);
}

}  // namespace

void check_speed(const Gpu& gpu, Table& table) {
  const Result<double> copy = copy_rate(gpu);
  if (!copy.ok()) return table.measure("speed: device copy", copy.status());
  table.measure("speed: device copy",
                fmt::format("{:.0f} GB/s; a sum must reach {:.0f}% of it", *copy / 1e9, 100 * kFoldTarget));
  for (const int ranks : {2, 8}) {
    table.check(fmt::format("speed: fold, sum of {}", ranks), fold_shares(gpu, RW_SUM, ranks, *copy, kFoldTarget));
  }
  for (const rw_op op : {RW_PROD, RW_MAX, RW_AVG}) {
    table.measure(fmt::format("speed: fold, {} of 4", reduce::kOpNames[op]), fold_shares(gpu, op, 4, *copy, 0));
  }
  for (const bool is_staged : {false, true}) {
    for (const int ranks : {2, 4, 8}) {
      for (const std::size_t kib : {8, 64, 512, 16384}) {
        table.measure(fmt::format("speed: {} KiB, {} ranks {}", kib, ranks, is_staged ? "staged" : "on one GPU"),
                      played_all_reduce(gpu, ranks, kib << 10, is_staged));
      }
    }
  }
}

}  // namespace rw::gpu
