// The GPU gives the host's bits, for every type and operation.
#include <cstring>

#include "hardware/checks.hpp"
#include "hardware/played_ranks.hpp"

namespace rw::gpu {
namespace {

constexpr kernels::DeviceAlgorithm kShapes[] = {kernels::DeviceAlgorithm::kOneShot, kernels::DeviceAlgorithm::kTwoShot};
constexpr rw_op kFloatOps[] = {RW_SUM, RW_PROD, RW_MIN, RW_MAX, RW_AVG};

/// Slots so small that a modest message goes round them many times.
Outcome all_reductions(const Gpu& gpu, int ranks, Launch launch, bool is_staged) {
  constexpr std::size_t kCounts[] = {1, 37, 600, 40'009};
  RW_ASSIGN(PlayedRanks played,
            PlayedRanks::create(gpu, {ranks, kCounts[3] * sizeof(double), {5, 96, 1, 64}, kPlayedTimeout, is_staged}));
  int calls = 0;
  RW_TRY(for_each_reduction([&](rw_dtype type, rw_op op) -> Status {
    for (const std::size_t count : kCounts) {
      const Trial trial(type, op, count, ranks, calls);
      for (const kernels::DeviceAlgorithm algorithm : kShapes) {
        for (const Placement placement : {Placement::kAligned, Placement::kUnaligned, Placement::kInPlace}) {
          RW_TRY(played.run(trial, algorithm, placement, launch));
          ++calls;
        }
      }
    }
    return {};
  }));
  return fmt::format("{} all-reduces: every type, operation and shape; aligned, unaligned and in place", calls);
}

Outcome large_messages(const Gpu& gpu) {
  constexpr int kRanks = 4;
  constexpr std::size_t kCount = 12'000'003;
  RW_ASSIGN(PlayedRanks played, PlayedRanks::create(gpu, {kRanks, kCount * sizeof(reduce::Bf16)}));
  const Trial trial(RW_BF16, RW_SUM, kCount, kRanks, 1);
  for (const kernels::DeviceAlgorithm algorithm : kShapes)
    RW_TRY(played.run(trial, algorithm, Placement::kInPlace, Launch::kStreams));
  return fmt::format("{} x bf16 among {} ranks, with the default slots", kCount, kRanks);
}

Status fold_and_compare(const Gpu& gpu, std::span<const Bytes> operands, rw_dtype type, rw_op op) {
  const std::size_t bytes = operands.front().size();
  const std::size_t padded = kernels::vectors_in(bytes) * sizeof(kernels::Vector);
  RW_ASSIGN(const vendor::cuda::DeviceMemory memory, gpu.device().allocate(padded * (operands.size() + 1)));
  const std::size_t stride = kernels::vectors_in(bytes);
  const kernels::FoldCall call{vendor::cuda::pointer_to<kernels::Vector>(memory) + stride,
                               stride,
                               static_cast<int>(operands.size()),
                               vendor::cuda::pointer_to(memory),
                               bytes,
                               type,
                               op};
  for (int rank = 0; rank < call.ranks; ++rank)
    RW_TRY(gpu.upload(vendor::cuda::pointer_to(memory) + (rank + 1) * padded, operands[rank]));
  RW_TRY(gpu.kernels().launch(call, gpu.stream()));
  RW_ASSIGN(const Bytes result, gpu.download(call.out, bytes));
  return compare(result, fold_on_host(operands, type, op),
                 fmt::format("{} of {} operands of {}", reduce::kOpNames[op], call.ranks, reduce::kTypeNames[type]));
}

Outcome fold_alone(const Gpu& gpu) {
  RW_TRY(for_each_reduction([&](rw_dtype type, rw_op op) -> Status {
    for (int ranks = 1; ranks <= kernels::kMaxRanks; ++ranks) {
      RW_TRY(fold_and_compare(gpu, make_operands(type, 10'007, ranks, ranks), type, op));
    }
    return {};
  }));
  return fmt::format("every type and operation, with 1 to {} operands", kernels::kMaxRanks);
}

/// The device converts f16 with its own instructions, so every value is tried, against many partners.
Outcome every_half(const Gpu& gpu) {
  constexpr std::size_t kPartners = 64;
  constexpr std::size_t kCount = kPartners << 16;
  for (const rw_dtype type : {RW_F16, RW_BF16}) {
    std::vector<Bytes> operands = make_operands(type, kCount, 2, 1);
    for (std::size_t i = 0; i < kCount; ++i) {
      const auto bits = static_cast<std::uint16_t>(i);
      std::memcpy(&operands[0][i * sizeof bits], &bits, sizeof bits);
    }
    for (const rw_op op : kFloatOps) RW_TRY(fold_and_compare(gpu, operands, type, op));
  }
  return fmt::format("all 65536 values of each, with {} partners apiece, in every operation", kPartners);
}

Outcome every_fp8_pair(const Gpu& gpu) {
  std::vector<Bytes> operands(2);
  for (int pair = 0; pair < 1 << 16; ++pair) {
    operands[0].push_back(static_cast<std::byte>(pair));
    operands[1].push_back(static_cast<std::byte>(pair >> 8));
  }
  for (const rw_dtype type : {RW_F8E4M3, RW_F8E5M2}) {
    for (const rw_op op : kFloatOps) RW_TRY(fold_and_compare(gpu, operands, type, op));
  }
  return std::string("all 65536 pairs of each, in every operation");
}

}  // namespace

/// Every way through the all-reduce kernels, few enough times for Compute Sanitizer.
void check_briefly(const Gpu& gpu, Table& table) {
  const auto run = [&](bool is_staged) -> Outcome {
    constexpr int kRanks = 3;
    constexpr std::size_t kCounts[] = {1, 601, 20'001};
    RW_ASSIGN(PlayedRanks played,
              PlayedRanks::create(gpu, {kRanks, kCounts[2] * sizeof(float), {4, 96, 1, 64}, kHostTimeout, is_staged}));
    for (const std::size_t count : kCounts) {
      for (const kernels::DeviceAlgorithm algorithm : kShapes)
        RW_TRY(played.run(Trial(RW_F32, RW_SUM, count, kRanks, 1), algorithm, Placement::kUnaligned,
                          Launch::kCooperative));
    }
    return std::string("packets, one-shot and two-shot");
  };
  table.check("brief: on one GPU", run(false));
  table.check("brief: staged", run(true));
}

void check_exactness(const Gpu& gpu, Table& table) {
  table.check("exact: fold", fold_alone(gpu));
  table.check("exact: f16 and bf16", every_half(gpu));
  table.check("exact: fp8", every_fp8_pair(gpu));
  for (const int ranks : {2, 3, 8, kernels::kMaxRanks}) {
    table.check(fmt::format("exact: {} ranks, one launch", ranks),
                all_reductions(gpu, ranks, Launch::kCooperative, false));
  }
  table.check("exact: 4 ranks as streams", all_reductions(gpu, 4, Launch::kStreams, false));
  for (const int ranks : {2, 8}) {
    table.check(fmt::format("exact: {} ranks, staged", ranks), all_reductions(gpu, ranks, Launch::kCooperative, true));
  }
  table.check("exact: large message", large_messages(gpu));
}

}  // namespace rw::gpu
