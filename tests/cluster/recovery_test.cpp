// Going on after a ring has lost a cable, or has fallen in two.
#include "cluster/bed.hpp"
#include "support/random_program.hpp"
#include "util/status.hpp"

namespace rw::test {
namespace {

using testing::HasSubstr;

class Recovery : public Bed {
 protected:
  static Comm create_impatient() {
    rw_options options = RW_OPTIONS_INIT;
    options.timeout = 3;
    return create(options);
  }

  static Comm fail_and_shrink(rw_comm* comm) {
    std::vector<float> values(20'000, 1);
    EXPECT_NE(rw_all_reduce(comm, values.data(), values.data(), values.size(), RW_F32, RW_SUM, nullptr), RW_OK);
    rw_comm* survivors = nullptr;
    rw_comm_shrink(comm, nullptr, 0, &survivors);
    return {survivors, rw_comm_destroy};
  }

  /// Where rank 0 is along the ring.
  int origin() const { return static_cast<int>(std::ranges::find(order, 0) - order.begin()); }

  /// Rank 0 and the hosts after it, `hosts` in all, in the order of their ranks.
  std::vector<int> arc_from_rank_zero(int hosts) const {
    std::vector<int> ranks(hosts);
    for (int i = 0; i < hosts; ++i) ranks[i] = along(origin() + i);
    std::ranges::sort(ranks);
    return ranks;
  }

  /// Parts that arc from the other hosts on every network, or joins them again.
  void set_parted(int hosts, bool parted) const {
    const std::vector<int> arc = arc_from_rank_zero(hosts);
    for (int other = 0; other < size; ++other) {
      if (std::ranges::count(arc, other) == std::ranges::count(arc, rank)) continue;
      const std::string command =
          parted ? fmt::format("ip neighbour replace 10.0.0.{} lladdr 02:00:00:00:00:01 dev mgmt0", other + 1)
                 : fmt::format("ip neighbour delete 10.0.0.{} dev mgmt0", other + 1);
      EXPECT_EQ(std::system(command.c_str()), 0);
    }
    for (const int cable : {origin() + size - 1, origin() + hosts - 1}) set_cable(cable % size, parted ? "drop" : "on");
  }

  void expect_only_one_side_to_go_on(int hosts, bool the_arc_wins) const {
    Comm comm = create_impatient();
    set_parted(hosts, true);
    Comm survivors = fail_and_shrink(comm.get());
    const bool wins = (std::ranges::count(arc_from_rank_zero(hosts), rank) != 0) == the_arc_wins;
    EXPECT_EQ(survivors != nullptr, wins) << rw_last_error(comm.get());
    if (survivors) {
      EXPECT_EQ(rw_comm_size(survivors.get()), the_arc_wins ? hosts : size - hosts);
      run_random_program(survivors.get(), 5, kCallsInARound, 20'000);
    } else {
      EXPECT_THAT(rw_last_error(comm.get()), HasSubstr("may not go on alone"));
    }
    meet();
    survivors.reset();
    comm.reset();
    set_parted(hosts, false);
  }
};

TEST_F(Recovery, ARingThatLostACableGoesOnAsALine) {
  Comm comm = create_impatient();
  set_cable(0, "off");
  Comm survivors = fail_and_shrink(comm.get());
  ASSERT_TRUE(survivors) << rw_last_error(comm.get());
  ASSERT_EQ(rw_comm_size(survivors.get()), size);
  if (rank == along(0)) {
    EXPECT_THAT(rw_comm_transport_reason(survivors.get(), along(1)), HasSubstr("relayed by"));
  }
  run_random_program(survivors.get(), 4, kCallsInARound, 20'000);
  survivors.reset();
  comm.reset();
  set_cable(0, "on");
}

TEST_F(Recovery, OfASplitRingTheMajorityGoesOnEvenWithoutRankZero) { expect_only_one_side_to_go_on(2, false); }

TEST_F(Recovery, OfTwoEqualSidesThatWithRankZeroGoesOn) { expect_only_one_side_to_go_on(size / 2, true); }

}  // namespace
}  // namespace rw::test
