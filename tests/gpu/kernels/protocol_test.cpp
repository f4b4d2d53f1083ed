#include "gpu/kernels/protocol.hpp"

#include <gmock/gmock.h>

#include "reduce/types.hpp"

namespace rw::gpu {
namespace {

using testing::ElementsAre;

kernels::AllReduceArgs call_for(std::size_t bytes, kernels::DeviceAlgorithm algorithm, int ranks) {
  kernels::DeviceComm device_comm{};
  device_comm.ranks = ranks;
  const auto signature = monitor::Signature::of(algorithms::Collective::kAllReduce, bytes, RW_U8);
  return kernels::make_all_reduce(device_comm,
                                  kernels::DeviceCall::of(signature, nullptr, nullptr, 0, ranks, algorithm));
}

TEST(GpuProtocol, RejectsOptionsThatTheTablesCannotHold) {
  EXPECT_TRUE(kernels::validate({kernels::kMaxRanks - 1, kernels::kMaxRanks, {kernels::kMaxChannels, 1}}).ok());
  for (const kernels::RankOptions& options : {kernels::RankOptions{0, 0},
                                              {0, kernels::kMaxRanks + 1},
                                              {2, 2},
                                              {-1, 2},
                                              {0, 2, {0, 1}},
                                              {0, 2, {kernels::kMaxChannels + 1, 1}},
                                              {0, 2, {1, 0}},
                                              {0, 2, {}, Duration::zero()}}) {
    EXPECT_EQ(kernels::validate(options).code(), RW_ERROR_INVALID_ARGUMENT);
  }
}

TEST(GpuProtocol, SendsEightKibibytesInPacketsAmongUpToEightRanks) {
  for (int ranks = 2; ranks <= 8; ++ranks)
    EXPECT_TRUE(call_for(8192, kernels::DeviceAlgorithm::kOneShot, ranks).is_in_packets) << ranks;
}

TEST(GpuProtocol, GivesEveryBlockWorkAndNoStepMoreThanASlot) {
  for (const kernels::DeviceAlgorithm algorithm :
       {kernels::DeviceAlgorithm::kOneShot, kernels::DeviceAlgorithm::kTwoShot}) {
    for (int ranks = 1; ranks <= kernels::kMaxRanks; ++ranks) {
      for (std::size_t bytes = 1; bytes < std::size_t{1} << 40; bytes = bytes * 3 + 1) {
        const kernels::AllReduceArgs call = call_for(bytes, algorithm, ranks);
        const std::size_t chunk =
            std::size_t{call.step_vectors} * (algorithm == kernels::DeviceAlgorithm::kTwoShot ? ranks : 1);
        ASSERT_GE(call.blocks, 1U);
        ASSERT_LE(call.blocks, kernels::Geometry().channels);
        ASSERT_LE(call.step_vectors, kernels::Geometry().slot_vectors);
        ASSERT_TRUE(!call.is_in_packets ||
                    (call.blocks * chunk >= kernels::vectors_in(bytes) && chunk <= kernels::Geometry().packet_vectors &&
                     chunk * ranks <= kernels::kSharedVectors));
        ASSERT_LT((call.blocks - 1) * chunk, kernels::vectors_in(bytes));
      }
    }
  }
}

TEST(GpuProtocol, BlamesThePeersOfTheChannelThatFailedAndNotOfThoseItStopped) {
  const kernels::RankOptions options{0, 4};
  kernels::ProgressRecord record{};
  EXPECT_TRUE(kernels::read_failure(record, options).ok());

  kernels::request_stop(record);
  EXPECT_EQ(kernels::read_failure(record, options).message(), "rank 0: GPU work was aborted");

  record.faults[0][1] = kernels::make_report(7, algorithms::Collective::kAllReduce, kernels::Cause::kStopped);
  record.faults[5][2] = kernels::make_report(7, algorithms::Collective::kAllReduce, kernels::Cause::kTimeout);
  record.faults[5][3] = kernels::make_report(7, algorithms::Collective::kAllReduce, kernels::Cause::kStopped);
  record.faults[9][1] = kernels::make_report(8, algorithms::Collective::kAllReduce, kernels::Cause::kTimeout);
  const Status status = kernels::read_failure(record, options);
  ASSERT_EQ(status.code(), RW_ERROR_TIMEOUT);
  EXPECT_THAT(status.error().ranks, ElementsAre(2, 3));
  EXPECT_EQ(status.error().call, 7U);
}

TEST(GpuProtocol, DoesNotBlameThePeerOfATransferThatWasMerelyStopped) {
  const kernels::RankOptions options{0, 4};
  kernels::ProgressRecord record{};
  kernels::request_stop(record);
  std::uint64_t* const faults = record.faults[options.geometry.channels];
  faults[1] = kernels::make_report(2, algorithms::Collective::kSend, kernels::Cause::kStopped);
  faults[2] = kernels::make_report(7, algorithms::Collective::kSend, kernels::Cause::kTimeout);
  faults[3] = kernels::make_report(9, algorithms::Collective::kSend, kernels::Cause::kStopped);
  const Status status = kernels::read_failure(record, options);
  ASSERT_EQ(status.code(), RW_ERROR_TIMEOUT);
  EXPECT_THAT(status.error().ranks, ElementsAre(2));
  EXPECT_EQ(status.error().call, 7U);
}

}  // namespace
}  // namespace rw::gpu
