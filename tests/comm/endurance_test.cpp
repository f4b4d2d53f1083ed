// What only a long run or a tight corner meets.
#include <malloc.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "api/handle.hpp"
#include "support/random_program.hpp"
#include "support/ranks.hpp"
#include "support/sanitizers.hpp"

namespace rw::test {
namespace {

using testing::HasSubstr;

class Endurance : public testing::TestWithParam<const char*> {
 protected:
  static Job job(int size, const char* timeout = "30") {
    return {size, {{"RANKWIRE_TRANSPORT", GetParam()}, {"RANKWIRE_TIMEOUT", timeout}}};
  }
};

/// As if this many more calls had been made, and messages sent and read. Nothing may be on its way.
void wind_on(rw_comm* comm, std::uint64_t steps) {
  comm::Communicator& communicator = *comm->communicator;
  communicator.monitor().log().count_ += steps;
  for (auto& started : communicator.monitor().activity().started_) started += steps;
  for (host::Workspace::Peer& peer : communicator.engine().work_.peers) {
    for (transport::Channel* channel : {&peer.collectives, &peer.point_to_point}) {
      channel->credited_ = channel->sent_ += steps;
      channel->read_credited_ = channel->read_ += steps;
    }
  }
}

TEST_P(Endurance, SignalsAndCallNumbersCross32Bits) {
  run_ranks(job(3), [](rw_comm* comm, int rank) {
    constexpr std::uint64_t kBoundary = std::uint64_t{1} << 32;
    wind_on(comm, kBoundary - transport::Channel::kSlots);
    run_random_program(comm, 1, 10 * kCallsInARound, 20'000);
    for (const host::Workspace::Peer& peer : comm->communicator->engine().work_.peers)
      EXPECT_TRUE(peer.collectives.sent_ > kBoundary || &peer == &comm->communicator->engine().work_.peers[rank]);

    std::array<float, 2> values = {};
    ASSERT_RW_OK(comm, rw_barrier(comm, nullptr));
    sleep_seconds(0.05);  // lets all leave the barrier
    EXPECT_EQ(rw_all_reduce(comm, values.data(), values.data(), rank == 1 ? 2 : 1, RW_F32, RW_SUM, nullptr),
              RW_ERROR_MISMATCH);
    EXPECT_THAT(rw_last_error(comm), HasSubstr("#42949674"));
  });
}

struct Holdings {
  std::ptrdiff_t descriptors = entries_in("/proc/self/fd");
  std::ptrdiff_t threads = entries_in("/proc/self/task");
  std::ptrdiff_t shared_mappings = 0;
  std::size_t heap_bytes = ::mallinfo2().uordblks;
  std::size_t resident_pages = 0;

  Holdings() {
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);)
      shared_mappings += line.find("memfd") != std::string::npos ? 1 : 0;
    std::ifstream("/proc/self/statm") >> resident_pages >> resident_pages;
  }
};

TEST_P(Endurance, AThousandCommunicatorsLeaveNothing) {
  run_processes(job(2), [](int) {
    ::mallopt(M_ARENA_MAX, 1);  // or the heap grows whenever more threads happen to overlap
    const auto make_and_destroy = [](int times) {
      for (int i = 0; i < times && !HasFailure(); ++i) {
        rw_comm* comm = nullptr;
        rw_comm* child = nullptr;
        rw_request* request = nullptr;
        ASSERT_RW_OK(nullptr, rw_comm_create(nullptr, &comm));
        ASSERT_RW_OK(comm, rw_comm_split(comm, 0, 0, &child));
        ASSERT_RW_OK(child, rw_ibarrier(child, &request));
        ASSERT_RW_OK(child, rw_wait(child, request));
        rw_comm_destroy(comm);
        rw_comm_destroy(child);
      }
      sleep_seconds(0.05);  // a joined thread stays listed for a moment
    };
    make_and_destroy(20);
    const Holdings before;
    make_and_destroy(500);  // of each kind
    const Holdings after;
    EXPECT_EQ(after.descriptors, before.descriptors);
    EXPECT_EQ(after.threads, before.threads);
    EXPECT_EQ(after.shared_mappings, 0);
    EXPECT_FALSE(sanitizer_finds_leaks());
    if (kSanitized) return;                                   // they hold memory back
    EXPECT_LT(after.heap_bytes, before.heap_bytes + 32'000);  // malloc's least for each of them
    EXPECT_LT(after.resident_pages, before.resident_pages + 500);
  });
}

TEST_P(Endurance, WhereverTheDescriptorsRunOutAllRanksAreToldOrTheJobWorks) {
  if (kHasAddressSanitizer) GTEST_SKIP() << "that build's check of virtual calls needs descriptors of its own";
  for (int spare = 0; spare <= 14 && !HasFailure(); ++spare) {
    run_processes(job(2, "1"), [&](int rank) {
      rlimit usual{};
      ::getrlimit(RLIMIT_NOFILE, &usual);
      const int lowest_free = ::dup(0);
      ::close(lowest_free);
      const rlimit tight = {static_cast<rlim_t>(lowest_free + spare), usual.rlim_max};
      if (rank == 1) ::setrlimit(RLIMIT_NOFILE, &tight);
      rw_comm* comm = nullptr;
      rw_status status = rw_comm_create(nullptr, &comm);
      if (status == RW_OK) status = rw_barrier(comm, nullptr);
      ::setrlimit(RLIMIT_NOFILE, &usual);
      if (status != RW_OK) {
        EXPECT_THAT(rw_last_error(comm), HasSubstr(rank == 1 ? "ulimit -n" : "rank 1")) << spare;
      }
      EXPECT_TRUE(spare != 0 || status != RW_OK);
      EXPECT_TRUE(spare != 14 || status == RW_OK) << rw_last_error(comm);
      rw_comm_destroy(comm);
    });
  }
}

TEST_P(Endurance, AForkNeitherHarmsTheParentNorLetsTheChildSpeakForIt) {
  run_ranks(job(2), [](rw_comm* comm, int) {
    rw_request* request = nullptr;
    ASSERT_RW_OK(comm, rw_ibarrier(comm, &request));
    const pid_t child = ::fork();
    if (child == 0) {
      const bool is_refused = rw_barrier(comm, nullptr) == RW_ERROR_INVALID_ARGUMENT &&
                              std::string_view(rw_last_error(comm)).find("fork") != std::string_view::npos;
      rw_comm_destroy(comm);
      ::_exit(is_refused ? 0 : 1);
    }
    int status = -1;
    ::waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
    ASSERT_RW_OK(comm, rw_wait(comm, request));
    run_random_program(comm, 2, kCallsInARound, 20'000);
  });
}

INSTANTIATE_TEST_SUITE_P(Links, Endurance, testing::Values("shm", "tcp"), [](auto info) { return info.param; });

}  // namespace
}  // namespace rw::test
