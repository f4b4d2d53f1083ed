// Ranks that block on each other, and ranks that only seem to.
#include <poll.h>

#include <mutex>
#include <thread>

#include "observer/jobs.hpp"

namespace rw::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

void expect_mismatch_soon(rw_comm* comm, const std::function<rw_status()>& call) {
  const Deadline limit = Deadline::after(std::chrono::seconds(2));
  EXPECT_EQ(call(), RW_ERROR_MISMATCH) << rw_last_error(comm);
  EXPECT_FALSE(limit.passed());
}

// With a stride of 7 among 80, no rank is a neighbour of the one that it waits for.
TEST(Cycles, OfAnyLengthAreAMismatch) {
  for (const auto& [size, stride, link] : {std::tuple(1, 1, "shm"), {3, 1, "tcp"}, {5, 2, "shm"}, {80, 7, "shm"}}) {
    run_ranks({size, {{"RANKWIRE_TRANSPORT", link}, {"RANKWIRE_TIMEOUT", "15"}}}, [size = size, stride = stride](
                                                                                      rw_comm* comm, int rank) {
      ASSERT_RW_OK(comm, rw_barrier(comm, nullptr));
      expect_mismatch_soon(comm, [&] { return receive_from(comm, (rank + stride) % size); });
      EXPECT_THAT(rw_last_error(comm),
                  HasSubstr(size < 8 ? fmt::format("rank 0 waits for rank {} in call #1, recv(", stride % size)
                                     : "through 80 ranks in all"));
      EXPECT_EQ(std::ssize(culprits(comm)), std::min(size, 65));
    });
  }
}

TEST(Cycles, ThroughThreeGroupsFailEachOfThemAndNoOther) {
  run_ranks({4, {{"RANKWIRE_TIMEOUT", "10"}}}, [](rw_comm* comm, int rank) {
    std::vector<Comm> pairs;
    for (int first = 0; first < 3; ++first) {
      const bool is_in = rank == first || rank == (first + 1) % 3;
      pairs.push_back(split_off(comm, is_in ? 0 : RW_SPLIT_NO_COLOR, fmt::format("pair{}", first).c_str()));
    }
    if (rank < 3) {
      rw_comm* const own = pairs[rank].get();
      expect_mismatch_soon(own, [&] { return rw_barrier(own, nullptr); });
      EXPECT_THAT(rw_last_error(own), AllOf(HasSubstr("rank 0 waits for rank 1 in call #1 of pair0"),
                                            HasSubstr("rank 2 waits for rank 0 in call #1 of pair2")));
    }
    pairs.clear();
    EXPECT_RW_OK(comm, rw_barrier(comm, nullptr));
  });
}

// In a chain, rank 0 waits for a rank that has made the call.
TEST(Cycles, AreFollowedThroughRanksThatAreInTheSameCollective) {
  run_ranks({5, {{"RANKWIRE_SCHEDULE", "chain"}, {"RANKWIRE_TIMEOUT", "10"}}}, [](rw_comm* comm, int rank) {
    float value = 0;
    expect_mismatch_soon(comm, [&] {
      return rank == 2 ? receive_from(comm, 0) : rw_all_reduce(comm, &value, &value, 1, RW_F32, RW_SUM, nullptr);
    });
    EXPECT_THAT(culprits(comm), ElementsAre(0, 2));
  });
}

TEST(Cycles, AreFollowedUpABroadcastsChain) {
  run_ranks({4, {{"RANKWIRE_SCHEDULE", "chain"}, {"RANKWIRE_TIMEOUT", "10"}}}, [](rw_comm* comm, int rank) {
    char byte = 0;
    expect_mismatch_soon(comm, [&] {
      return rank == 0 ? receive_from(comm, 3) : rw_broadcast(comm, &byte, &byte, 1, RW_U8, 0, nullptr);
    });
  });
}

// Rank 0 also listens to rank 2, which takes nothing from rank 1.
TEST(Cycles, OfManySmallSendsAreFoundAndFewAreNoCycle) {
  run_ranks({3, {{"RANKWIRE_TIMEOUT", "10"}}}, [](rw_comm* comm, int rank) {
    if (rank == 2) {
      while (await_failure(comm) == RW_OK) {
      }
      return;
    }
    char byte = 0;
    rw_request* listener = nullptr;
    EXPECT_RW_OK(comm, rank == 0 ? rw_irecv_tagged(comm, &byte, 1, RW_U8, 2, 5, nullptr, &listener) : RW_OK);
    const auto send = [&](int messages) {
      rw_status status = RW_OK;
      for (const char sent = 0; messages-- > 0 && status == RW_OK;)
        status = rw_send(comm, &sent, 1, RW_U8, 1 - rank, nullptr);
      return status;
    };
    EXPECT_RW_OK(comm, send(8));
    expect_mismatch_soon(comm, [&] { return send(100); });
  });
}

// Rank 0's main thread made both communicators, and its other thread waits for an event from outside.
TEST(Cycles, AreNoneWhileAnotherThreadWaitsForAnEvent) {
  std::array<int, 2> event{};
  ASSERT_EQ(::pipe(event.data()), 0);
  run_ranks({3}, [&](rw_comm* comm, int rank) {
    const Comm twin = split_off(comm, rank / 2);
    const char byte = 0;
    if (rank == 2) {
      sleep_seconds(1);
      EXPECT_EQ(::write(event[1], &byte, 1), 1);
    } else if (rank == 1) {
      EXPECT_RW_OK(twin.get(), rw_barrier(twin.get(), nullptr));
      EXPECT_RW_OK(comm, rw_send(comm, &byte, 1, RW_U8, 0, nullptr));
    } else {
      const std::jthread listener([&] {
        pollfd awaited{event[0], POLLIN, 0};
        ::poll(&awaited, 1, -1);
        EXPECT_RW_OK(twin.get(), rw_barrier(twin.get(), nullptr));
      });
      EXPECT_RW_OK(comm, receive_from(comm, 1));
    }
  });
  std::ranges::for_each(event, ::close);
}

TEST(Cycles, AreFoundBesideAnIdlePoolOfThreads) {
  run_ranks({2, {{"RANKWIRE_TIMEOUT", "10"}}}, [](rw_comm* comm, int rank) {
    std::mutex work;
    work.lock();
    std::thread idle([&] { const std::lock_guard lock(work); });
    const Comm twin = split_off(comm, 0);
    rw_comm* const first = rank == 0 ? comm : twin.get();
    expect_mismatch_soon(first, [&] { return rw_barrier(first, nullptr); });
    work.unlock();
    idle.join();
  });
}

TEST(Cycles, AreNoneWhileAnotherThreadIsOnItsWayToTheCall) {
  run_ranks({2}, [](rw_comm* comm, int rank) {
    const Comm twin = split_off(comm, 0);
    std::thread helper([other = rank == 0 ? twin.get() : comm] {
      sleep_seconds(1.2);
      EXPECT_RW_OK(other, rw_barrier(other, nullptr));
    });
    rw_comm* const first = rank == 0 ? comm : twin.get();
    EXPECT_RW_OK(first, rw_barrier(first, nullptr));
    helper.join();
  });
}

// In a chain, rank 0 may wait for a rank that has started the call and now waits for rank 0. Only the third is late.
TEST(Cycles, AreNoneWhereTheMatchingCallHasBeenMade) {
  for (const int late : {1, 2}) {
    run_ranks({3, {{"RANKWIRE_SCHEDULE", "chain"}}}, [&](rw_comm* comm, int rank) {
      const Comm twin = split_off(comm, 0);
      const int blocked = 3 - late;
      float value = 0;
      rw_request* request = nullptr;
      if (rank == late) sleep_seconds(1.2);
      ASSERT_RW_OK(comm, rw_iall_reduce(comm, &value, &value, 1, RW_F32, RW_SUM, &request));
      if (rank == blocked) {
        EXPECT_RW_OK(twin.get(), receive_from(twin.get(), 0));
      }
      EXPECT_RW_OK(comm, rw_wait(comm, request));
      if (rank == 0) {
        EXPECT_RW_OK(twin.get(), rw_send(twin.get(), &value, 1, RW_U8, blocked, nullptr));
      }
    });
  }
}

}  // namespace
}  // namespace rw::test
