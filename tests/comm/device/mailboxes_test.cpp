// Mailboxes in host memory: shared among the GPUs of a host, or carried by the proxy.
#include <fstream>

#include "comm/device/fixture.hpp"

namespace rw::test {
namespace {

int threads_named(std::string_view name) {
  int count = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string found;
    std::ifstream(task.path() / "comm") >> found;
    count += found == name ? 1 : 0;
  }
  return count;
}

TEST(DeviceMailboxes, ASmallAllReduceOnPcieIsOneKernelThatStoresItsBytesOnceAndNeverFences) {
  const auto no_peer_access = [](int) {
    fake_cuda::machine().multiprocessors = 16;
    fake_cuda::machine().peer_access = fake_cuda::no_pair;
  };
  for (const int ranks : {2, 8}) {
    run_on_gpus({ranks, {}, "pcie", no_peer_access}, [](Workbench& bench) {
      constexpr std::size_t kBytes = 8192;
      expect_transport(bench, "staged");
      EXPECT_FINE(compare_sums(bench, kBytes / sizeof(float)));
      fake_cuda::clear_counts();
      const int groups = fake_nccl::groups();
      ASSERT_RW_OK(bench.comm(), sum(bench, kBytes / sizeof(float)));
      EXPECT_FINE(bench.finish());
      const fake_cuda::Counts& counts = fake_cuda::counts();
      EXPECT_EQ(counts.launches, 1);
      EXPECT_EQ(counts.copies + counts.host_functions + counts.fences, 0);
      EXPECT_EQ(counts.bytes_to_host, 2 * kBytes) << "a packet is half data";
      EXPECT_EQ(counts.bytes_to_peers, 0);
      EXPECT_EQ(fake_nccl::groups(), groups);
      EXPECT_EQ(threads_named("rw-proxy"), 0);
    });
  }
}

TEST(DeviceMailboxes, OneKernelServesPeersOnNvlinkAndOnPcie) {
  run_on_gpus({4, kPeer.variables(), "bridged"}, [](Workbench& bench) {
    EXPECT_STREQ(rw_comm_device_transport(bench.comm(), bench.rank() ^ 1), "peer");
    EXPECT_STREQ(rw_comm_device_transport(bench.comm(), bench.rank() ^ 2), "staged");
    EXPECT_FINE(try_every_collective(bench, 1001));
    EXPECT_FINE(try_sends(bench, 1001));
    EXPECT_FINE(compare_sums(bench, kLargeCount * 2));
  });
}

TEST(DeviceProxy, AndTheWatcherAreOneThreadEachForAllOfAProcesssCommunicators) {
  run_on_gpus({2, kProxy.variables()}, [](Workbench& parent) {
    std::array<rw_comm*, 3> children{};
    for (rw_comm*& child : children) {
      ASSERT_RW_OK(parent.comm(), rw_comm_split(parent.comm(), 0, 0, &child));
      with_workbench(child, parent.rank(), [](Workbench& bench) { EXPECT_FINE(compare_sums(bench, 100)); });
    }
    EXPECT_EQ(threads_named("rw-proxy"), 1);
    EXPECT_EQ(threads_named("rw-gpu-watcher"), 1);
    for (rw_comm* child : children) rw_comm_destroy(child);
    EXPECT_FINE(compare_sums(parent, 100));
  });
}

TEST(DeviceProxy, MayIdleForLongerThanTheTimeout) {
  run_on_gpus({2, {{"RANKWIRE_TRANSPORT", "tcp"}, {"RANKWIRE_TIMEOUT", "2"}}}, [](Workbench& bench) {
    sleep_seconds(2.3);
    EXPECT_FINE(compare_sums(bench, 100));
  });
}

}  // namespace
}  // namespace rw::test
