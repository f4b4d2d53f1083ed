#include <gmock/gmock.h>

#include "gpu/kernels/movement_script.hpp"

namespace rw::gpu {
namespace {

class GpuMovementAmong : public testing::TestWithParam<int> {};

TEST_P(GpuMovementAmong, DeliversEveryPartThroughSlotsThatAreReused) {
  const int ranks = GetParam();
  MovementScript script(ranks);
  for (const std::size_t size : {333, 0, 17}) {
    script.add_all_to_all(size, /*is_uneven=*/false);
    script.add_shift(2 * size, 1);
    script.add_shift(size, ranks - 1);
    script.add_shift(1, 1);
    script.add_reduce_scatter(size);
    script.add_all_gather(size);
    script.add_all_to_all(size, /*is_uneven=*/true);
  }
  HostMesh mesh({ranks, static_cast<Wiring>(ranks % 3)});
  mesh.run(script.programs);
  for (int rank = 0; rank < ranks; ++rank) EXPECT_EQ(mesh.check(rank).message(), "");
  EXPECT_TRUE(script.all_exact());
}

INSTANTIATE_TEST_SUITE_P(Ranks, GpuMovementAmong, testing::Range(2, 9), testing::PrintToStringParamName());

TEST(GpuMovement, NamesThePeerAndTheReceiveThatItNeverServed) {
  MovementScript script(3);
  script.add_shift(1, 1);
  script.add_shift(500, 1);
  script.programs[0].erase(script.programs[0].begin() + 2);
  HostMesh mesh({.ranks = 3, .timeout = std::chrono::seconds(1)});
  mesh.run(script.programs);
  EXPECT_EQ(mesh.check(1).message(), "rank 1: recv 2 on the GPU waited 1 s for rank 0");
  EXPECT_EQ(mesh.check(2).message(), "");
}

}  // namespace
}  // namespace rw::gpu
