#include <rankwire/rankwire.hpp>

#include <cstring>
#include <mutex>
#include <numeric>
#include <thread>

#include "support/ranks.hpp"
#include "support/sanitizers.hpp"

namespace rw::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

class OverEachLink : public testing::TestWithParam<const char*> {
 protected:
  static void run(int size, const std::function<void(rankwire::Comm&)>& body) {
    run_processes({size, {{"RANKWIRE_TRANSPORT", GetParam()}}}, [&](int) {
      rankwire::Comm comm;
      body(comm);
    });
  }
};

/// More than the slots and the socket buffers hold.
constexpr std::size_t kLarge = 6 << 20;

TEST_P(OverEachLink, NobodyLeavesABarrierBeforeEveryoneHasEntered) {
  const SharedMoment last_entered;
  run(3, [&](rankwire::Comm& comm) {
    if (comm.rank() == 1) {
      sleep_seconds(0.2);
      last_entered.mark();
    }
    comm.barrier();
    EXPECT_LT(last_entered.seconds_since(), 100);
    EXPECT_STREQ(comm.transport((comm.rank() + 1) % 3), GetParam());
  });
}

TEST_P(OverEachLink, AGroupOfLargeSendsAndReceivesCompletesInAnyOrder) {
  run(3, [](rankwire::Comm& comm) {
    const std::vector<std::int32_t> own(kLarge / 4, comm.rank());
    std::vector<std::vector<std::int32_t>> received(3, std::vector<std::int32_t>(own.size(), -1));
    comm.group([&] {
      for (int peer = 0; peer < 3; ++peer) comm.send(own.data(), own.size(), RW_I32, peer);
      comm.group([&] {
        for (int peer = 2; peer >= 0; --peer) comm.recv(received[peer].data(), own.size(), RW_I32, peer);
      });
    });
    for (int peer = 0; peer < 3; ++peer)
      EXPECT_EQ(std::count(received[peer].begin(), received[peer].end(), peer), own.size());
  });
}

TEST_P(OverEachLink, SendsMatchInOrderAndPassCollectives) {
  run(2, [](rankwire::Comm& comm) {
    std::vector<std::int64_t> values(100, -1);
    if (comm.rank() == 0) std::iota(values.begin(), values.end(), 0);
    std::vector<rankwire::Request> requests;
    if (comm.rank() == 1) comm.barrier();
    requests.reserve(values.size());
    for (std::int64_t& value : values) {
      requests.push_back(comm.rank() == 0 ? comm.isend(&value, 1, RW_I64, 1) : comm.irecv(&value, 1, RW_I64, 0));
    }
    if (comm.rank() == 0) comm.barrier();
    for (; !requests.empty(); requests.pop_back()) requests.back().wait();
    for (std::size_t i = 0; i < values.size(); ++i) EXPECT_EQ(values[i], i);
  });
}

TEST_P(OverEachLink, AMessageReadVeryLateCarriesNoStaleCredit) {
  const SharedMoment all_sent;
  run(2, [&](rankwire::Comm& comm) {
    constexpr std::int32_t kRead = 65532;  // with a ring's worth unread, 16 bits of credit come round again
    std::int32_t value = 0;
    if (comm.rank() == 1) comm.send(&value, 1, RW_I32, 0);
    for (std::int32_t i = 0; i < kRead + 12; ++i) {
      if (comm.rank() == 0) {
        if (i == kRead + 8) {
          comm.recv(&value, 1, RW_I32, 1);
          all_sent.mark();
        }
        comm.send(&i, 1, RW_I32, 1);
      } else {
        if (i == kRead) all_sent.await(), sleep_seconds(0.1);
        comm.recv(&value, 1, RW_I32, 0);
        ASSERT_EQ(value, i);
      }
    }
  });
}

TEST_P(OverEachLink, ARequestProgressesWhileItsOwnerIsAway) {
  const SharedMoment peer_finished;
  run(2, [&](rankwire::Comm& comm) {
    std::vector<float> values(kLarge, 1);
    rankwire::Request request = comm.iall_reduce(values.data(), values.data(), values.size(), RW_F32, RW_SUM);
    if (comm.rank() == 0) peer_finished.await();
    request.wait();
    peer_finished.mark();
    EXPECT_EQ(std::count(values.begin(), values.end(), 2.0F), values.size());
  });
}

TEST_P(OverEachLink, AnExchangeInPlaceSendsEachByteBeforeOverwritingIt) {
  run(3, [](rankwire::Comm& comm) {
    const int rank = comm.rank();
    std::vector<std::uint8_t> values(kLarge, rank);
    if (rank == 1) sleep_seconds(0.2);  // so that rank 0 could receive long before it can send
    comm.send_recv(values.data(), kLarge, (rank + 1) % 3, values.data(), kLarge, (rank + 2) % 3, RW_U8);
    EXPECT_EQ(std::count(values.begin(), values.end(), (rank + 2) % 3), kLarge);
  });
}

TEST_P(OverEachLink, WhatARankSentArrivesAfterItHasGone) {
  run(2, [](rankwire::Comm& comm) {
    std::vector<std::uint8_t> values(300'000, comm.rank() == 0 ? 7 : 0);
    if (comm.rank() == 1) sleep_seconds(0.7);
    comm.broadcast(values.data(), values.data(), values.size(), RW_U8, 0);
    EXPECT_EQ(std::count(values.begin(), values.end(), 7), values.size());
    comm.check();
  });
}

TEST_P(OverEachLink, CountsAbove2To31Work) {
  if (kHasThreadSanitizer) GTEST_SKIP() << "the sanitizer would need 16 GiB to shadow the buffers";
  run(2, [](rankwire::Comm& comm) {
    constexpr std::size_t kCount = (std::size_t{1} << 31) + 12345;
    constexpr std::size_t kStride = 1'000'003;
    std::vector<std::uint8_t> values(kCount, 1);
    for (std::size_t i = 0; i < kCount; i += kStride) values[kCount - 1 - i] = 2 + i % 100 + comm.rank();
    comm.all_reduce(values.data(), values.data(), kCount);
    for (std::size_t i = 0; i < kCount; i += kStride)
      ASSERT_EQ(std::exchange(values[kCount - 1 - i], 2), 5 + 2 * (i % 100));
    EXPECT_EQ(values[0], 2);
    EXPECT_EQ(std::memcmp(values.data(), values.data() + 1, kCount - 1), 0);
  });
}

INSTANTIATE_TEST_SUITE_P(Api, OverEachLink, testing::Values("shm", "tcp"), [](const auto& link) { return link.param; });

TEST(Api, SharedBuffersMayBeFreedAtDifferentTimesAndOutliveTheWrapper) {
  run_processes({3}, [](int rank) {
    constexpr std::size_t kCount = 20'000'000;  // several rounds of the direct schedule
    std::optional<rankwire::Comm> comm(std::in_place);
    rankwire::Buffer first = comm->alloc(4 * kCount);
    const rankwire::Buffer second = comm->alloc(4 * kCount + rank);
    for (const bool after_free : {false, true}) {
      if (after_free && rank == 1) first = {};
      auto* values = (after_free && rank == 1 ? second : first).data<float>();
      std::fill_n(values, kCount, 1.0F + static_cast<float>(rank));
      comm->all_reduce(values, values, kCount);
      EXPECT_EQ(std::count(values, values + kCount, 6.0F), kCount);
    }
    comm.reset();
    EXPECT_EQ(second.data<char>()[4 * kCount - 4], 0);
  });
}

TEST(Api, OneRanksFailedAllocIsEveryonesAndNotFinal) {
  run_ranks({2}, [](rw_comm* comm, int rank) {
    void* buffer = nullptr;
    EXPECT_EQ(rw_alloc(comm, rank == 1 ? SIZE_MAX : 8, &buffer), RW_ERROR_INVALID_ARGUMENT);
    EXPECT_THAT(rw_last_error(comm), HasSubstr("on rank 1: bytes is"));
    EXPECT_RW_OK(comm, rw_alloc(comm, 0, &buffer));
    EXPECT_RW_OK(comm, rw_free(comm, buffer));
    EXPECT_EQ(rw_free(comm, buffer), RW_ERROR_INVALID_ARGUMENT);
  });
}

TEST(Api, ABadArgumentIsNamedAndLeavesTheCommunicatorUsable) {
  run_ranks({2, {{"RANKWIRE_DEVICE", "cpu"}}}, [](rw_comm* comm, int) {
    std::array<float, 8> x{};
    const std::array<std::size_t, 2> ones = {1, 1};
    const std::array<std::size_t, 2> twos = {2, 2};
    const auto expect_refused = [&](rw_status status, const char* words) {
      EXPECT_EQ(status, RW_ERROR_INVALID_ARGUMENT) << words;
      EXPECT_THAT(rw_last_error(comm), HasSubstr(words));
    };
    expect_refused(rw_all_reduce(comm, &x, &x, 1, static_cast<rw_dtype>(99), RW_SUM, nullptr),
                   "rw_all_reduce: type is 99; it must be one of RW_F32");
    expect_refused(rw_all_reduce(comm, &x, &x, 1, RW_F32, static_cast<rw_op>(-1), nullptr),
                   "op is -1; it must be one of RW_SUM");
    expect_refused(rw_all_reduce(comm, nullptr, &x, 1, RW_F32, RW_SUM, nullptr), "in is NULL");
    expect_refused(rw_all_reduce(comm, &x, &x[1], 4, RW_F32, RW_SUM, nullptr), "overlap");
    expect_refused(rw_all_gather(comm, &x, &x, SIZE_MAX / 4 + 2, RW_F32, nullptr), "count is");
    expect_refused(rw_broadcast(comm, &x, &x, 1, RW_F32, 2, nullptr), "root is 2; it must be a rank from 0 to 1");
    expect_refused(rw_send(comm, &x, 1, RW_F32, -1, nullptr), "peer is -1");
    expect_refused(rw_all_gather_v(comm, &x, &x, nullptr, nullptr, RW_F32, nullptr), "counts is NULL");
    expect_refused(rw_all_to_all_v(comm, &x, ones.data(), nullptr, &x[4], twos.data(), nullptr, RW_F32, nullptr),
                   "sends to itself");
    expect_refused(rw_all_to_all_v(comm, &x, twos.data(), nullptr, &x[1], twos.data(), nullptr, RW_F32, nullptr),
                   "overlap");
    expect_refused(rw_group_end(comm), "no matching rw_group_start");
    expect_refused(rw_ibarrier(comm, nullptr), "request is NULL");
    rw_comm* child = nullptr;
    expect_refused(rw_comm_split(comm, -2, 0, &child), "color is -2");
    EXPECT_EQ(rw_barrier(comm, &x), RW_ERROR_UNAVAILABLE);
    EXPECT_EQ(rw_barrier(nullptr, nullptr), RW_ERROR_INVALID_ARGUMENT);
    EXPECT_STREQ(rw_last_error(nullptr), "rw_barrier: comm is NULL");

    rw_request* request = nullptr;
    ASSERT_RW_OK(comm, rw_ibarrier(comm, &request));
    EXPECT_RW_OK(comm, rw_wait(comm, request));
    expect_refused(rw_wait(comm, request), "not an open request");
  });
}

TEST(Api, TheWrapperThrowsWithTheMessageAndTheCulprits) {
  run_processes({2}, [](int rank) {
    rankwire::Comm comm;
    if (rank == 1) comm.abort("out of coffee");
    try {
      comm.ibarrier().wait();
      ADD_FAILURE() << "the barrier passed";
    } catch (const rankwire::Error& error) {
      EXPECT_EQ(error.status(), RW_ERROR_ABORTED);
      EXPECT_THAT(error.what(), testing::MatchesRegex("barrier #1 failed: rank 1 aborted the communicator: out of "
                                                      "coffee \\(rank 1 is process [0-9]+ on [^ ]+\\)"));
      EXPECT_THAT(error.ranks(), ElementsAre(1));
    }
  });
}

TEST(Api, AnOpenRequestKeepsItsBufferAndAnExceptionDoesNotWaitForIt) {
  run_processes({2}, [](int rank) {
    rankwire::Comm comm;
    const rankwire::Buffer buffer = comm.alloc(64);
    try {
      const rankwire::Request request = comm.irecv(buffer.data<char>() + 8, 1, RW_U8, 1 - rank);
      EXPECT_EQ(rw_free(comm.handle(), buffer.data()), RW_ERROR_INVALID_ARGUMENT);
      throw std::logic_error("the application's own");
    } catch (const std::logic_error&) {
      EXPECT_EQ(rw_comm_check(comm.handle()), RW_ERROR_ABORTED);
    } catch (const rankwire::Error& error) {
      EXPECT_EQ(error.status(), RW_ERROR_ABORTED);  // the other rank was quicker
    }
  });
}

TEST(Api, ThreadsOfOneProcessMeetThroughAStore) {
  struct Store {
    std::mutex mutex;
    std::map<std::string, std::string> values;
  } store;
  rw_options options = RW_OPTIONS_INIT;
  options.size = 3;
  options.master = "127.0.0.1:1";  // says that all ranks are here; the port is not used
  options.store = {&store,
                   [](void* context, const char* key, const void* value, size_t bytes) {
                     const std::lock_guard lock(static_cast<Store*>(context)->mutex);
                     static_cast<Store*>(context)->values[key].assign(static_cast<const char*>(value), bytes);
                     return 0;
                   },
                   [](void* context, const char* key, void* value, size_t capacity, size_t* bytes, double timeout) {
                     for (const auto deadline = Deadline::after(from_seconds(timeout)); !deadline.passed();
                          sleep_seconds(0.001)) {
                       const std::lock_guard lock(static_cast<Store*>(context)->mutex);
                       *bytes = static_cast<Store*>(context)->values[key].copy(static_cast<char*>(value), capacity);
                       if (*bytes != 0) return 0;
                     }
                     return 1;
                   }};
  std::array<std::int32_t, 3> sums = {1, 2, 3};
  std::vector<std::thread> threads;
  for (; options.rank < 3; ++options.rank) {
    threads.emplace_back(
        [options, &sums] { rankwire::Comm(options).all_reduce(&sums[options.rank], &sums[options.rank], 1); });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_THAT(sums, Each(6));
}

}  // namespace
}  // namespace rw::test
