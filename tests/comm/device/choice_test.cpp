#include "comm/device/choice.hpp"

#include <gmock/gmock.h>

#include "plan/gpu_machines.hpp"
#include "rankwire/tune/command.hpp"

namespace rw::comm::device {
namespace {

using enum algorithms::Collective;
using enum gpu::kernels::DeviceAlgorithm;

constexpr std::size_t kMebibyte = std::size_t{1} << 20;

Dispatch dispatch_of(algorithms::Collective kind, std::size_t bytes, const AlgorithmRules& rules, rw_dtype type = RW_U8,
                     rw_op op = RW_SUM) {
  const auto signature = monitor::Signature::of(kind, bytes / reduce::kTypeBytes[type], type, op);
  return dispatch(gpu::kernels::DeviceCall::of(signature, nullptr, nullptr, 0, rules.ranks), rules);
}

gpu::kernels::RankOptions options_of(int rank, const plan::GpuInputs& inputs) {
  return options_for(rank, plan::GpuPlan(inputs), {});
}

TEST(GpuChoice, StagesThePeersOfAHostAndProxiesTheOthers) {
  const plan::GpuInputs inputs = test::gpus_on(2, 2);
  EXPECT_EQ(options_of(0, inputs).staged, 0b0010U);
  EXPECT_EQ(options_of(0, inputs).proxied, 0b1100U);
  EXPECT_EQ(options_of(3, inputs).staged, 0b0100U);
  EXPECT_EQ(options_of(3, inputs).proxied, 0b0011U);
}

TEST(GpuChoice, FitsTheBlocksOfAllRanksThatShareAGpuAndGivesAllOneGeometry) {
  plan::GpuInputs inputs = test::gpus_on(1, 3);
  inputs.ranks[0].multiprocessors = inputs.ranks[1].multiprocessors = 20;
  inputs.ranks[1].uuid = inputs.ranks[0].uuid;
  for (int rank = 0; rank < 3; ++rank) {
    EXPECT_EQ(options_of(rank, inputs).geometry.channels, 10U);
    EXPECT_EQ(options_of(rank, inputs).geometry.pair_channels, 2U);
  }
}

TEST(GpuChoice, LeavesRoomForEveryDirectionBesideACollectiveIfAnyRanksSendsAreIndependent) {
  for (const int multiprocessors : {8, 20, 40, 132}) {
    plan::GpuInputs inputs = test::with_nvlink(test::gpus_on(1, 4));
    for (plan::GpuRank& rank : inputs.ranks) rank.multiprocessors = multiprocessors;
    inputs.ranks[2].independent_sends = IndependentSends::kAlways;
    for (int rank = 0; rank < 4; ++rank) {
      const gpu::kernels::Geometry geometry = options_of(rank, inputs).geometry;
      EXPECT_LE(geometry.channels + 6 * geometry.pair_channels, multiprocessors);
      EXPECT_EQ(geometry.channels == gpu::kernels::Geometry().channels, multiprocessors == 132);
    }
  }
}

TEST(GpuChoice, ShrinksTheBlocksOfTransfersUntilAllDirectionsOfAllRanksAreResident) {
  constexpr int kMultiprocessors = 40;
  for (int ranks = 2; ranks <= gpu::kernels::kMaxRanks; ++ranks) {
    plan::GpuInputs inputs = test::gpus_on(1, ranks);
    for (plan::GpuRank& rank : inputs.ranks) {
      rank.uuid = "the same";
      rank.multiprocessors = kMultiprocessors;
    }
    const gpu::kernels::Geometry geometry = options_of(0, inputs).geometry;
    EXPECT_LE(geometry.transfer_threads * geometry.pair_channels * 2 * (ranks - 1) * ranks, kMultiprocessors * 1024);
  }
}

TEST(GpuChoice, SlicesOnlyWhereThatSavesBytes) {
  EXPECT_EQ(dispatch_of(kAllReduce, 8192, {8}).algorithm, kOneShot);
  EXPECT_EQ(dispatch_of(kAllReduce, kMebibyte, {8}).algorithm, kTwoShot);
  EXPECT_EQ(dispatch_of(kAllReduce, 64 * kMebibyte, {2}).algorithm, kOneShot);
  EXPECT_EQ(dispatch_of(kReduce, 64 * kMebibyte, {8, {}, Algorithm::kTwoShot}).algorithm, kOneShot);
}

TEST(GpuChoice, LetsNcclChangeTheOrderOnlyUnderFastestAndNothingElseEver) {
  for (const bool any_order : {false, true}) {
    const AlgorithmRules rules{.ranks = 4, .limits = plan::limits_without_kernels(), .any_order = any_order};
    const auto is_passed_on = [&](rw_dtype type, rw_op op) {
      return dispatch_of(kAllReduce, kMebibyte, rules, type, op).algorithm == kByNccl;
    };
    EXPECT_EQ(is_passed_on(RW_BF16, RW_SUM), any_order);
    EXPECT_TRUE(is_passed_on(RW_I32, RW_SUM));
    EXPECT_FALSE(is_passed_on(RW_I32, RW_AVG));
    EXPECT_FALSE(is_passed_on(RW_F32, RW_MAX));
    EXPECT_FALSE(is_passed_on(RW_F8E4M3, RW_SUM));
    EXPECT_FALSE(is_passed_on(RW_I32, RW_BOR));
  }
}

TEST(GpuChoice, KeepsACallUpToItsLimitAndAnExactSumWhereNcclHasNoFasterWay) {
  AlgorithmRules rules{4, plan::default_gpu_limits(plan::GpuPlan(test::gpus_on(1, 4)))};
  EXPECT_FALSE(dispatch_of(kAllGather, 16 << 10, rules).by_nccl);
  EXPECT_TRUE(dispatch_of(kAllGather, (16 << 10) + 1, rules).by_nccl);
  EXPECT_FALSE(dispatch_of(kAllReduce, 64 * kMebibyte, rules, RW_BF16).by_nccl);
  for (const plan::GpuInputs& inputs :
       {test::gpus_on(2, 2, Transport::kTcp), test::with_nvlink(test::gpus_on(1, 4), 2)}) {
    rules.limits = plan::default_gpu_limits(plan::GpuPlan(inputs));
    EXPECT_TRUE(dispatch_of(kAllReduce, 64 * kMebibyte, rules, RW_BF16).by_nccl);
  }
}

TEST(GpuChoice, ATuningClaimsOnlyWhatWasWon) {
  const auto limit_of = [](const std::vector<tool::tune::Heat>& heats, bool goes_by_size) {
    return tool::tune::limit_from(heats, goes_by_size);
  };
  EXPECT_EQ(limit_of({{1024, 1, 2}, {2048, 3, 2}, {4096, 1, 2}}, true), 1024U);
  EXPECT_EQ(limit_of({{1024, 3, 2}, {2048, 1, 2}}, true), 0U);
  EXPECT_EQ(limit_of({{1024, 1, 2}, {2048, 1, 2}}, true), 2048U);
  EXPECT_EQ(limit_of({{1024, 1, 2}, {2048, 1, 2}}, false), 0U);
  EXPECT_EQ(limit_of({{1024, 1, 2}, {16 * kMebibyte, 1, 2}}, false), plan::GpuLimits::kEverySize);
}

}  // namespace
}  // namespace rw::comm::device
