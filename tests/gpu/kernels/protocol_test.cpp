#include "gpu/kernels/protocol.hpp"

#include <gmock/gmock.h>

namespace rw::gpu {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Result<AllReduceArgs> call_for(const AllReduce& request, int ranks = 4) {
  DeviceComm device_comm{};
  device_comm.ranks = ranks;
  return make_call(device_comm, request);
}

TEST(GpuProtocol, RejectsOptionsThatTheTablesCannotHold) {
  EXPECT_TRUE(validate({kMaxRanks - 1, kMaxRanks, {kMaxChannels, 1}}).ok());
  for (const RankOptions& options : {RankOptions{0, 0},
                                     {0, kMaxRanks + 1},
                                     {2, 2},
                                     {-1, 2},
                                     {0, 2, {0, 1}},
                                     {0, 2, {kMaxChannels + 1, 1}},
                                     {0, 2, {1, 0}},
                                     {0, 2, {}, Duration::zero()}}) {
    EXPECT_EQ(validate(options).code(), RW_ERROR_INVALID_ARGUMENT);
  }
}

TEST(GpuProtocol, RejectsBadRequestsByName) {
  float data[8] = {};
  const auto reason = [](const AllReduce& request) { return call_for(request).status().message(); };
  EXPECT_THAT(reason({data, data, 4, static_cast<rw_dtype>(8), RW_SUM, KernelAlgorithm::kOneShot}),
              HasSubstr("element type"));
  EXPECT_THAT(reason({data, data, 4, RW_F32, static_cast<rw_op>(5), KernelAlgorithm::kOneShot}),
              HasSubstr("operation"));
  EXPECT_THAT(reason({data, data, SIZE_MAX / 4, RW_F32, RW_SUM, KernelAlgorithm::kOneShot}), HasSubstr("do not fit"));
  EXPECT_THAT(reason({nullptr, data, 4, RW_F32, RW_SUM, KernelAlgorithm::kOneShot}), HasSubstr("null"));
  EXPECT_THAT(reason({data, data + 3, 4, RW_F32, RW_SUM, KernelAlgorithm::kOneShot}), HasSubstr("overlap"));
  EXPECT_EQ(reason({data, data + 4, 4, RW_F32, RW_SUM, KernelAlgorithm::kOneShot}), "");
}

TEST(GpuProtocol, GivesEveryBlockWorkAndNoStepMoreThanASlot) {
  std::byte data{};
  for (const KernelAlgorithm kernel_algorithm : {KernelAlgorithm::kOneShot, KernelAlgorithm::kTwoShot}) {
    for (int ranks = 1; ranks <= kMaxRanks; ++ranks) {
      for (std::size_t bytes = 1; bytes < std::size_t{1} << 40; bytes = bytes * 3 + 1) {
        const AllReduceArgs call = *call_for({&data, &data, bytes, RW_U8, RW_SUM, kernel_algorithm}, ranks);
        const std::size_t chunk =
            std::size_t{call.step_vectors} * (kernel_algorithm == KernelAlgorithm::kTwoShot ? ranks : 1);
        ASSERT_GE(call.blocks, 1U);
        ASSERT_LE(call.blocks, Geometry().channels);
        ASSERT_LE(call.step_vectors, Geometry().slot_vectors);
        ASSERT_LT((call.blocks - 1) * chunk, vectors_in(bytes));
      }
    }
  }
}

TEST(GpuProtocol, BlamesThePeersOfTheLaneThatFailedAndNotOfThoseItStopped) {
  const RankOptions options{0, 4};
  FailureRecord record{};
  EXPECT_TRUE(read_failure(record, options).ok());

  request_stop(record);
  EXPECT_EQ(read_failure(record, options).message(), "rank 0: GPU work was aborted");

  record.faults[0][1] = make_fault(7, Collective::kAllReduce, Cause::kStopped);
  record.faults[5][2] = make_fault(7, Collective::kAllReduce, Cause::kTimeout);
  record.faults[5][3] = make_fault(7, Collective::kAllReduce, Cause::kStopped);
  record.faults[9][1] = make_fault(8, Collective::kAllReduce, Cause::kTimeout);
  const Status status = read_failure(record, options);
  ASSERT_EQ(status.code(), RW_ERROR_TIMEOUT);
  EXPECT_THAT(status.error().ranks, ElementsAre(2, 3));
  EXPECT_EQ(status.error().call, 7U);
}

}  // namespace
}  // namespace rw::gpu
