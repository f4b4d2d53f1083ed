// A kernel that cannot finish ends by itself, and the host can say why.
#include "hardware/checks.hpp"
#include "hardware/played_ranks.hpp"

namespace rw::gpu {
namespace {

constexpr int kRanks = 4;
constexpr int kGoodCalls = 2;
constexpr std::size_t kCount = 100'000;

/// Ranks that have made some good calls, and are staged for one more.
Result<PlayedRanks> ranks_in_mid_job(const Gpu& gpu, Duration timeout) {
  RW_ASSIGN(PlayedRanks played, PlayedRanks::create(gpu, {kRanks, kCount * sizeof(float), {}, timeout}));
  const Trial trial(RW_F32, RW_SUM, kCount, kRanks, 1);
  for (int i = 0; i < kGoodCalls; ++i) {
    RW_TRY(played.run(trial, kernels::DeviceAlgorithm::kTwoShot, Placement::kAligned, Launch::kCooperative));
  }
  RW_TRY(played.stage(trial, kernels::DeviceAlgorithm::kTwoShot));
  return played;
}

/// The rank must have failed in this way in the call after the good ones, and must refuse another.
Status expect_failure(PlayedRanks& played, int rank, rw_status code, const std::vector<int>& at_fault) {
  const Status status = played[rank].rank.check();
  if (status.code() != code || status.error().ranks != at_fault || status.error().call != kGoodCalls + 1) {
    return make_error(RW_ERROR_MISMATCH, "rank {} reported {}", rank, status.ok() ? "success" : status.message());
  }
  if (played.launch(rank).code() != code) return make_error(RW_ERROR_MISMATCH, "rank {} took another call", rank);
  return {};
}

Outcome deadline(const Gpu& gpu) {
  constexpr std::chrono::milliseconds kTimeout{500};
  RW_ASSIGN(PlayedRanks played, ranks_in_mid_job(gpu, kTimeout));
  const auto start = Clock::now();
  for (const int rank : {0, 1, 3}) RW_TRY(played.launch(rank));
  RW_TRY(played.drain());
  const Duration took = Clock::now() - start;
  for (const int rank : {0, 1, 3}) RW_TRY(expect_failure(played, rank, RW_ERROR_TIMEOUT, {2}));
  return require(took >= kTimeout * 0.99,
                 fmt::format("ended after {:.4f} s: \"{}\"", to_seconds(took), played[0].rank.check().message()));
}

Outcome abort_word(const Gpu& gpu) {
  RW_ASSIGN(PlayedRanks played, ranks_in_mid_job(gpu, std::chrono::seconds(20)));
  RW_TRY(played.launch(0));
  if (gpu.device().wait(played[0].stream.get(), Deadline::after(std::chrono::milliseconds(200))).ok()) {
    return make_error(RW_ERROR_MISMATCH, "the kernel ended without its peers");
  }
  const auto start = Clock::now();
  played[0].rank.abort();
  RW_TRY(played.drain());
  const Duration took = Clock::now() - start;
  RW_TRY(expect_failure(played, 0, RW_ERROR_ABORTED, {}));
  return fmt::format("a spinning kernel ended {:.0f} us after the host's store", to_seconds(took) * 1e6);
}

Outcome mismatch(const Gpu& gpu) {
  RW_ASSIGN(PlayedRanks played, ranks_in_mid_job(gpu, std::chrono::seconds(2)));
  played[1].request->signature = monitor::Signature::of(algorithms::Collective::kAllReduce, kCount, RW_F32, RW_MAX);
  for (int rank = 0; rank < kRanks; ++rank) RW_TRY(played.launch(rank));
  RW_TRY(played.drain());
  for (const int rank : {0, 2, 3}) RW_TRY(expect_failure(played, rank, RW_ERROR_MISMATCH, {1}));
  return require(played[1].rank.check().code() == RW_ERROR_MISMATCH,
                 fmt::format("\"{}\"", played[0].rank.check().message()));
}

}  // namespace

void check_failure(const Gpu& gpu, Table& table) {
  table.check("deadline: a rank never arrives", deadline(gpu));
  table.check("abort", abort_word(gpu));
  table.check("mismatched calls", mismatch(gpu));
}

}  // namespace rw::gpu
