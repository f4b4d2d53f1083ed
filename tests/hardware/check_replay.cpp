// A captured all-reduce works when it is replayed, though no host code runs to advance it.
#include "hardware/checks.hpp"
#include "hardware/played_ranks.hpp"

namespace rw::gpu {
namespace {

/// The data changes at each replay, so a wait that passed on an old signal would give an old sum.
Outcome replay(const Gpu& gpu, kernels::DeviceAlgorithm algorithm, std::size_t count, bool is_staged = false) {
  constexpr int kRanks = 4;
  constexpr int kReplays = 200;
  RW_ASSIGN(PlayedRanks played,
            PlayedRanks::create(gpu, {kRanks, count * sizeof(float), {}, kPlayedTimeout, is_staged}));
  RW_TRY(played.stage(Trial(RW_F32, RW_SUM, count, kRanks, 0), algorithm));
  std::vector<vendor::cuda::CudaGraphExec> graphs(kRanks);
  for (int rank = 0; rank < kRanks; ++rank) {
    RW_ASSIGN(graphs[rank], gpu.capture(played[rank].stream.get(), [&] { return played.launch(rank); }));
  }

  for (int round = 1; round <= kReplays; ++round) {
    const Trial trial(RW_F32, RW_SUM, count, kRanks, round);
    RW_TRY(played.stage(trial, algorithm));
    for (int i = 0; i < kRanks; ++i) {
      const int rank = (i + round) % kRanks;  // Each takes its turn at being last.
      RW_TRY(RW_CUDA(gpu.device(), cuGraphLaunch, graphs[rank].get(), played[rank].stream.get()));
    }
    RW_TRY(played.verify(trial));
    if (round % 3 == 0) {  // A small direct call moves one channel on and leaves the others.
      RW_TRY(played.run(Trial(RW_I32, RW_MAX, 5, kRanks, round), kernels::DeviceAlgorithm::kOneShot,
                        Placement::kAligned, Launch::kStreams));
    }
  }
  return fmt::format("{} replays on fresh data among {} ranks, with direct calls between", kReplays, kRanks);
}

}  // namespace

void check_replay(const Gpu& gpu, Table& table) {
  using enum kernels::DeviceAlgorithm;
  table.check("graph replay: packets", replay(gpu, kOneShot, 2001));
  table.check("graph replay: packets, staged", replay(gpu, kOneShot, 2001, true));
  table.check("graph replay: one-shot", replay(gpu, kOneShot, 20'001));
  table.check("graph replay: two-shot", replay(gpu, kTwoShot, 20'001));
}

}  // namespace rw::gpu
