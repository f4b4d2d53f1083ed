// What works on any cabling.
#include <filesystem>
#include <numeric>

#include "cluster/bed.hpp"
#include "support/random_program.hpp"
#include "support/reference.hpp"
#include "topology/system/system_root.hpp"

namespace rw::test {
namespace {

using testing::HasSubstr;

class Traffic : public Bed {
 protected:
  /// What each rail has sent: packets by the RDMA devices' own counters, or else bytes.
  std::map<std::string, double> sent() const {
    const topology::system::SystemRoot root;
    const std::string folder = is_emulated ? "/sys/class/infiniband/" : "/sys/class/net/";
    std::map<std::string, double> counts;
    for (const std::string& device : root.list(folder)) {
      if (device == "lo" || device == "docker0" || device == "container0") continue;
      counts[device] = static_cast<double>(
          root.number(folder + device + (is_emulated ? "/ports/1/hw_counters/sent_pkts" : "/statistics/tx_bytes"))
              .value());
    }
    return counts;
  }
};

TEST_F(Traffic, EveryCollectiveGivesTheReferenceBits) {
  const Comm comm = create();
  const int hosts = static_cast<int>(order.size());
  for (int peer = 0; peer < size; ++peer) {
    EXPECT_STREQ(rw_comm_transport(comm.get(), peer), peer == rank                   ? "self"
                                                      : peer % hosts == rank % hosts ? "shm"
                                                      : is_emulated                  ? "verbs"
                                                                                     : "tcp");
    EXPECT_THAT(rw_comm_transport_reason(comm.get(), peer), testing::Not(HasSubstr("dead")));
  }
  run_random_program(comm.get(), size, 2 * kCallsInARound, is_emulated ? 150'000 : SIZE_MAX);
}

TEST_F(Traffic, FromAnAllReduceOf64KiBEachRailCarriesItsShareAndTheManagementNetworkNone) {
  const Comm comm = create();
  for (const std::size_t count : {16 << 10, 512 << 10}) {
    std::vector<std::int32_t> values(count, 1);
    meet();
    std::map<std::string, double> counts = sent();
    for (int call = 0; call < (count < 100'000 ? 8 : 1); ++call) {
      ASSERT_RW_OK(comm.get(), rw_all_reduce(comm.get(), values.data(), values.data(), count, RW_I32, RW_MAX, nullptr));
    }
    meet();
    double total = 0;
    for (const auto& [device, now] : sent()) total += counts[device] = now - counts[device];
    // A second switch that is as fast as the first is a rail like it.
    if (!is_emulated && !counts.contains("data0")) {
      EXPECT_LT(counts["mgmt0"], total / 20);
      counts.erase("mgmt0");
    }
    for (const auto& [device, share] : counts)
      EXPECT_NEAR(share * counts.size() / total, 1, 0.3) << device << " at " << count;
  }
}

TEST_F(Traffic, TheFastestReductionGivesAllRanksTheSameSum) {
  rw_options options = RW_OPTIONS_INIT;
  options.reduction = "fastest";
  const Comm comm = create(options);
  std::vector<float> values(100'003);
  std::iota(values.begin(), values.end(), static_cast<float>(rank));
  ASSERT_RW_OK(comm.get(),
               rw_all_reduce(comm.get(), values.data(), values.data(), values.size(), RW_F32, RW_AVG, nullptr));
  std::vector<float> expected(values.size());
  std::iota(expected.begin(), expected.end(), static_cast<float>(size - 1) / 2);
  EXPECT_TRUE(values == expected);
}

using Relays = Bed;

TEST_F(Relays, WorkWhileTheirApplicationSleeps) {
  const Comm comm = create();
  const std::vector ends = {along(0), along(2)};
  const Comm pair = split(comm.get(), ends);
  if (pair) {
    const int other = ends[1 - rw_comm_rank(pair.get())];
    EXPECT_THAT(rw_comm_transport_reason(comm.get(), other), HasSubstr("relayed by"));
    std::vector<std::int32_t> values(300'000, rank);
    EXPECT_RW_OK(comm.get(), rw_send_recv(comm.get(), values.data(), values.size(), other, values.data(), values.size(),
                                          other, RW_I32, nullptr));
    EXPECT_EQ(std::count(values.begin(), values.end(), other), values.size());
    run_random_program(pair.get(), 1, kCallsInARound, 50'000);
  }
  meet();
}

TEST_F(Relays, GoOnAfterTheirOwnCommunicatorIsDestroyed) {
  Comm comm = create();
  const Comm pair = split(comm.get(), {along(2), along(0)});
  comm.reset();
  if (!pair) return;
  sleep_seconds(0.5);
  run_random_program(pair.get(), 2, kCallsInARound, 50'000);
}

using Placing = Bed;

TEST_F(Placing, LargeBlocksLandInSharedBuffers) {
  constexpr std::size_t kBytes = 1'100'001;
  const Comm comm = create();
  EXPECT_THAT(rw_comm_transport_reason(comm.get(), (rank + 1) % size), testing::Not(testing::HasSubstr("lock")));
  void* memory = nullptr;
  ASSERT_RW_OK(comm.get(), rw_alloc(comm.get(), size * kBytes, &memory));
  auto* const blocks = static_cast<std::byte*>(memory);
  std::ranges::copy(awkward_data(RW_U8, kBytes, rank), blocks + rank * kBytes);
  ASSERT_RW_OK(comm.get(), rw_all_gather(comm.get(), blocks + rank * kBytes, blocks, kBytes, RW_U8, nullptr));
  for (int peer = 0; peer < size; ++peer)
    EXPECT_EQ(first_difference(blocks + peer * kBytes, awkward_data(RW_U8, kBytes, peer)), -1);
}

}  // namespace
}  // namespace rw::test
