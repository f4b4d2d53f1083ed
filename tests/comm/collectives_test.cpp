// Seeded random programs through the C API, on real processes, against the scalar reference.
#include <fmt/format.h>

#include "support/random_program.hpp"
#include "support/ranks.hpp"

namespace rw::test {
namespace {

using Setup = std::tuple<std::string, std::string, int>;

class RandomPrograms : public testing::TestWithParam<Setup> {};

TEST_P(RandomPrograms, GiveTheReferenceBits) {
  const auto& [transport, schedule, size] = GetParam();
  const unsigned seed = size * 1000 + schedule.size() * 10 + transport.front();
  run_ranks({size, {{"RANKWIRE_TRANSPORT", transport}, {"RANKWIRE_SCHEDULE", schedule}}},
            [&, calls = size > 4 || schedule != "auto" ? 52 : 130](rw_comm* comm, int) {
              run_random_program(comm, seed, calls);
            });
}

std::string name_of_setup(const testing::TestParamInfo<Setup>& info) {
  std::string name = fmt::format("{}_{}_{}", std::get<0>(info.param), std::get<1>(info.param), std::get<2>(info.param));
  std::erase(name, '-');
  return name;
}

INSTANTIATE_TEST_SUITE_P(Few, RandomPrograms,
                         testing::Combine(testing::Values("shm", "tcp"),
                                          testing::Values("auto", "one-shot", "two-shot", "tree", "chain"),
                                          testing::Values(1, 2, 3, 5)),
                         name_of_setup);
INSTANTIATE_TEST_SUITE_P(Many, RandomPrograms,
                         testing::Values(Setup{"shm", "auto", 8}, Setup{"tcp", "auto", 8}, Setup{"shm", "auto", 19}),
                         name_of_setup);

TEST(Collectives, SubCommunicatorsRunBesideTheirParentAndOutliveIt) {
  for (const char* transport : {"shm", "tcp"}) {
    run_processes({6, {{"RANKWIRE_TRANSPORT", transport}}}, [](int rank) {
      rw_comm* world = nullptr;
      rw_comm* child = nullptr;
      ASSERT_RW_OK(nullptr, rw_comm_create(nullptr, &world));
      ASSERT_RW_OK(world, rw_comm_split(world, rank == 5 ? RW_SPLIT_NO_COLOR : rank % 2, -rank, &child));
      EXPECT_EQ(rw_comm_size(child), rank == 5 ? -1 : rank % 2 == 0 ? 3 : 2);
      EXPECT_EQ(rw_comm_rank(child), rank == 5 ? -1 : (4 - rank) / 2);
      if (child != nullptr) run_random_program(child, 1, kCallsInARound);
      run_random_program(world, 2, kCallsInARound);
      rw_comm_destroy(world);
      if (child != nullptr) run_random_program(child, 3, kCallsInARound);
      rw_comm_destroy(child);
    });
  }
}

}  // namespace
}  // namespace rw::test
