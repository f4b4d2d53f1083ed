#include <gmock/gmock.h>

#include <cstring>
#include <future>
#include <limits>

#include "gpu/kernels/script.hpp"

namespace rw::gpu {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using namespace std::chrono_literals;

constexpr kernels::DeviceAlgorithm kShapes[] = {kernels::DeviceAlgorithm::kOneShot, kernels::DeviceAlgorithm::kTwoShot};

void expect_success(HostMesh& mesh, const Script& script) {
  mesh.run(script.programs);
  for (int rank = 0; rank < std::ssize(script.programs); ++rank) EXPECT_EQ(mesh.check(rank).message(), "");
  EXPECT_TRUE(script.all_exact());
}

class GpuBodiesAmong : public testing::TestWithParam<int> {};

TEST_P(GpuBodiesAmong, GiveTheHostsBitsForEveryTypeAndOperation) {
  const int ranks = GetParam();
  Script script(ranks);
  for (const auto [type, op] : reduce::kReductions) {
    // Both shapes share the fold, so each pair takes one, and the other with the next number of ranks.
    const kernels::DeviceAlgorithm algorithm = kShapes[(type + int{op} + ranks) % 2];
    // Enough for every channel to take a chunk, and the first a second, ragged one.
    const std::size_t bytes =
        (algorithm == kernels::DeviceAlgorithm::kOneShot ? 1 : ranks) * 3 * 5 * sizeof(kernels::Vector) + 24;
    script.add({bytes / reduce::kTypeBytes[type], algorithm, type, op});
    if (ranks == 3) script.add({88 / reduce::kTypeBytes[type], kShapes[0], type, op});  // In packets.
  }
  HostMesh mesh({ranks, static_cast<Wiring>(ranks % 3)});
  expect_success(mesh, script);
}

// The grid changes from call to call, so the channels drift apart in their steps.
TEST_P(GpuBodiesAmong, TakeAnyCountAndAlignmentInPlaceOrNot) {
  Script script(GetParam());
  for (const std::size_t count : {1, 1500, 0, 15, 16, 81, 17, 240, 641}) {
    for (const kernels::DeviceAlgorithm algorithm : kShapes) {
      script.add({count, algorithm, RW_U8, RW_SUM, /*misalignment=*/count % 7, /*in_place=*/false});
      script.add({count / 2, algorithm, RW_BF16, RW_SUM, /*misalignment=*/count % 3, /*in_place=*/true});
    }
  }
  HostMesh mesh({GetParam(), static_cast<Wiring>((GetParam() + 1) % 3)});
  expect_success(mesh, script);
}

INSTANTIATE_TEST_SUITE_P(Ranks, GpuBodiesAmong, testing::Range(1, 9), testing::PrintToStringParamName());

TEST(GpuBodies, ServeTheMostRanksWithTheDefaultSlots) {
  Script script(kernels::kMaxRanks);
  for (const kernels::DeviceAlgorithm algorithm : kShapes) script.add({5001, algorithm});
  script.add({500, kShapes[0]});
  HostMesh mesh({.ranks = kernels::kMaxRanks, .geometry = {.channels = 2}});
  expect_success(mesh, script);
}

TEST(GpuBodies, SurviveTheStepCounterWrapping) {
  Script script(3);
  for (int i = 0; i < 4; ++i) script.add({200, kShapes[i % 2]});
  HostMesh mesh({3});
  for (int rank = 0; rank < 3; ++rank) {
    for (kernels::ChannelState& channel : mesh.channels(rank))
      channel.steps = std::numeric_limits<std::uint32_t>::max() - 3;
  }
  expect_success(mesh, script);
}

TEST(GpuBodies, WaitForEachPacketThoughItsSignalHasCome) {
  for (const Wiring wiring : {Wiring::kNvlink, Wiring::kPcie}) {
    Script script(3);
    for (int i = 0; i < 4; ++i) script.add({23, kShapes[0]});
    HostMesh mesh({.ranks = 3, .wiring = wiring, .defect = Defect::kSlowPackets});
    expect_success(mesh, script);
  }
}

TEST(GpuBodies, NeverTakeAPacketFromWhenItsNumberLastCameRound) {
  HostMesh mesh({.ranks = 2, .geometry = {1, 5, 1, 2}, .defect = Defect::kSlowPackets});
  Script old(2);
  old.add({8, kShapes[0], RW_I32});
  for (int i = 0; i < 2; ++i) old.add({20, kShapes[0]});
  expect_success(mesh, old);

  // Three steps without packets, and then one with the first's slot and number.
  for (int rank = 0; rank < 2; ++rank) mesh.channels(rank)[0].steps = (std::uint64_t{kernels::kSlots} << 32) - 3;
  Script script(2);
  for (int i = 0; i < 3; ++i) script.add({20, kShapes[0]});
  script.add({8, kShapes[0], RW_I32});
  expect_success(mesh, script);
}

TEST(GpuBodies, ShowTheHostWhomALongWaitIsFor) {
  Script script(3);
  for (int i = 0; i < 2; ++i) script.add({1, kShapes[0]});
  script.programs[2].pop_back();
  HostMesh mesh({.ranks = 3, .timeout = 1h});
  auto kernels = std::async(std::launch::async, [&] { mesh.run(script.programs); });
  const auto is_shown = [&] {
    std::vector<kernels::SeenWait> waits;
    kernels::read_waits(mesh.record(0), {0, 3, HostMesh::Options().geometry}, waits);
    return waits.size() == 1 && waits[0].wait.call.number == 2 && waits[0].wait.peers == std::vector{2};
  };
  for (const Deadline deadline = Deadline::after(20s); !is_shown() && !deadline.passed();) kernels.wait_for(1ms);
  EXPECT_TRUE(is_shown());
  for (const int rank : {0, 1}) mesh.abort(rank);
  kernels.get();
  EXPECT_FALSE(is_shown());
}

TEST(GpuBodies, AverageIntegersAsTheHostDoesWithoutDividing) {
  const auto try_type = [](auto element) {
    using T = decltype(element);
    using Ours = kernels::KernelArithmetic<T, RW_AVG>;
    using Hosts = reduce::Arithmetic<T, RW_AVG>;
    for (const int ranks : {1, 2, 3, 7, 16, 1000, 65536}) {
      for (const T edge : {std::numeric_limits<T>::min(), T{0}, std::numeric_limits<T>::max()}) {
        for (int off = 0; off <= 17; ++off) {
          const auto total = Hosts::widen(edge) * ranks + (edge == std::numeric_limits<T>::min() ? off : -off);
          EXPECT_EQ(Ours::finish(total, kernels::Divisor::of(ranks)), Hosts::finish(total, ranks)) << ranks;
        }
      }
    }
  };
  std::apply([&](auto... each) { (try_type(each), ...); },
             std::tuple<std::int8_t, std::uint8_t, std::int32_t, std::uint32_t, std::int64_t, std::uint64_t>());
}

TEST(GpuBodies, FoldOperandsThatHaveAlreadyArrived) {
  constexpr std::size_t kCount = 203;
  for (int ranks = 1; ranks <= kernels::kMaxRanks; ++ranks) {
    std::vector<Bytes> operands = make_operands(RW_F16, kCount, ranks, ranks);
    const Bytes expected = fold_on_host(operands, RW_F16, RW_AVG);
    Bytes out(expected.size());
    const std::size_t stride = kernels::vectors_in(out.size());
    std::vector<kernels::Vector> arrived(ranks * stride);
    for (int rank = 0; rank < ranks; ++rank) std::memcpy(&arrived[rank * stride], operands[rank].data(), out.size());
    fold_on_threads({arrived.data(), stride, ranks, out.data(), out.size(), RW_F16, RW_AVG}, 3);
    EXPECT_EQ(out, expected) << ranks << " operands";
  }
}

TEST(GpuBodies, AreTestedWithOperandsThatExposeTheOrderOfASum) {
  for (const rw_dtype type : {RW_F32, RW_F64, RW_F16, RW_BF16}) {
    std::vector<Bytes> operands = make_operands(type, 100, 3, 1);
    const Bytes in_order = fold_on_host(operands, type, RW_SUM);
    std::swap(operands.front(), operands.back());
    EXPECT_NE(fold_on_host(operands, type, RW_SUM), in_order) << reduce::kTypeNames[type];
  }
}

TEST(GpuBodies, NameTheMissingRankAndTheCallAtTheDeadline) {
  // The short calls leave channels idle, which must still count them.
  Script script(4);
  for (const std::size_t count : {1, 1, 500, 500}) script.add({count, kernels::DeviceAlgorithm::kTwoShot});
  script.programs[2].erase(script.programs[2].begin() + 2, script.programs[2].end());
  HostMesh mesh({.ranks = 4, .timeout = 1s});
  mesh.run(script.programs);

  for (const int rank : {0, 1, 3}) {
    const Status status = mesh.check(rank);
    ASSERT_EQ(status.code(), RW_ERROR_TIMEOUT);
    EXPECT_EQ(status.message(), fmt::format("rank {}: all_reduce 3 on the GPU waited 1 s for rank 2", rank));
    EXPECT_THAT(status.error().ranks, ElementsAre(2));
    for (const kernels::ChannelState& channel : mesh.channels(rank))
      EXPECT_EQ(channel.calls, 3U) << "a failed channel must not start another call";
  }
}

TEST(GpuBodies, StopWaitingWhenAborted) {
  Script script(2);
  script.add({100, kernels::DeviceAlgorithm::kOneShot});
  script.programs[1].clear();
  HostMesh mesh({.ranks = 2, .timeout = 1h});
  const std::jthread host([&] {
    std::this_thread::sleep_for(50ms);
    mesh.abort(0);
  });
  mesh.run(script.programs);

  const Status status = mesh.check(0);
  ASSERT_EQ(status.code(), RW_ERROR_ABORTED);
  EXPECT_THAT(status.message(), HasSubstr("all_reduce 1 on the GPU was aborted while waiting for rank 1"));
  EXPECT_THAT(status.error().ranks, IsEmpty());
}

TEST(GpuBodies, DoNotEndAfterAFailureWhileTheHostHoldsThem) {
  Script script(2);
  script.add({100, kernels::DeviceAlgorithm::kOneShot});
  script.programs[1].clear();
  HostMesh mesh({.ranks = 2, .timeout = 1h});
  kernels::set_hold(mesh.record(0), true);
  mesh.abort(0);
  auto kernel = std::async(std::launch::async, [&] { mesh.run(script.programs); });
  while (!kernels::is_holding(mesh.record(0)) && kernel.wait_for(1ms) == std::future_status::timeout) continue;
  EXPECT_EQ(kernel.wait_for(100ms), std::future_status::timeout);
  kernels::set_hold(mesh.record(0), false);
}

TEST(GpuBodies, LeaveAChannelAloneThatAnotherLaunchIsUsing) {
  Script script(1);
  script.add({1, kernels::DeviceAlgorithm::kOneShot});
  HostMesh mesh({1});
  mesh.channels(0)[0].is_taken = 1;
  mesh.run(script.programs);
  EXPECT_THAT(mesh.check(0).message(), HasSubstr("overlapped another call"));
  EXPECT_EQ(mesh.channels(0)[0].steps, 0U);
  EXPECT_EQ(mesh.channels(0)[0].is_taken, 1U);
}

TEST(GpuBodies, RefuseAPeerThatMadeADifferentCall) {
  const auto sum_of = [](std::size_t count, rw_dtype type, rw_op op) {
    return monitor::Signature::of(algorithms::Collective::kAllReduce, count, type, op);
  };
  const std::function<void(kernels::DeviceCall&)> changes[] = {
      [&](auto& call) { call.set(sum_of(1, RW_F32, RW_SUM), call.in, call.out, 1, 3); },
      [&](auto& call) { call.signature = sum_of(100, RW_I32, RW_SUM); },
      [&](auto& call) { call.signature = sum_of(100, RW_F32, RW_MAX); },
      [](auto& call) { call.algorithm = kernels::DeviceAlgorithm::kTwoShot; }, [](auto& call) { call.number = 2; }};
  for (const auto& change : changes) {
    Script script(3);
    script.add({100, kernels::DeviceAlgorithm::kOneShot});
    change(script.programs[1][0]);
    HostMesh mesh({3});
    mesh.run(script.programs);

    for (int rank = 0; rank < 3; ++rank) ASSERT_EQ(mesh.check(rank).code(), RW_ERROR_MISMATCH);
    EXPECT_THAT(mesh.check(0).error().ranks, ElementsAre(1));
  }
}

}  // namespace
}  // namespace rw::gpu
