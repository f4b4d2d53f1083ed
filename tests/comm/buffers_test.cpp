// Whose a buffer is: after a failure, and when calls or threads share one.
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <span>
#include <thread>

#include "support/ranks.hpp"
#include "support/sanitizers.hpp"

namespace rw::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

using Octets = std::span<std::uint8_t>;

/// More than the slots and the socket buffers hold.
constexpr std::size_t kMoreThanFits = 12 << 20;

Octets allocate(rw_comm* comm, std::size_t bytes, int value) {
  void* buffer = nullptr;
  EXPECT_RW_OK(comm, rw_alloc(comm, bytes, &buffer));
  return {static_cast<std::uint8_t*>(std::memset(buffer, value, bytes)), bytes};
}

std::ptrdiff_t other_than(int value, std::span<const std::uint8_t> bytes) {
  return std::ssize(bytes) - std::ranges::count(bytes, value);
}

Comm copy_of(rw_comm* comm) {
  rw_comm* child = nullptr;
  EXPECT_RW_OK(comm, rw_comm_split(comm, 0, 0, &child));
  return {child, rw_comm_destroy};
}

/// Lets rank 0 stop rank 1 inside a call.
class Pause {
 public:
  explicit Pause(rw_comm* comm) {
    const std::int32_t own = ::getpid();
    EXPECT_RW_OK(comm, rw_all_gather(comm, &own, processes_.data(), 1, RW_I32, nullptr));
  }

  void stop_rank_one() const {
    sleep_seconds(0.2);  // lets it get as far as it can
    ::kill(processes_[1], SIGSTOP);
    sleep_seconds(0.05);
  }
  void resume_rank_one() const { ::kill(processes_[1], SIGCONT); }

 private:
  std::array<std::int32_t, 2> processes_{};
};

TEST(SharedBuffers, APeerThatResumesAfterAFailureChangesNothing) {
  enum class Variant : std::uint8_t { kInPlace, kApart, kBehindARequest, kUnderALimit };
  for (const Variant variant : {Variant::kInPlace, Variant::kApart, Variant::kBehindARequest, Variant::kUnderALimit}) {
    if (variant == Variant::kUnderALimit && kSanitized) continue;  // their shadow memory is past any limit
    const SharedMoment returned;
    run_ranks({2, {{"RANKWIRE_TIMEOUT", "1"}}}, [&](rw_comm* comm, int rank) {
      constexpr std::size_t kBytes = 64 << 10;
      const bool in_place = variant != Variant::kApart;
      const rlimit limit = {256 << 20, 256 << 20};
      if (variant == Variant::kUnderALimit) ::setrlimit(RLIMIT_DATA, &limit);
      void* buffer = nullptr;
      ASSERT_RW_OK(comm, rw_alloc(comm, 2 * limit.rlim_cur, &buffer));
      const Octets all(static_cast<std::uint8_t*>(std::memset(buffer, 1, 4 * kBytes)), 4 * kBytes);
      const Octets in = all.subspan(100, kBytes);
      const Octets out = in_place ? in : all.subspan(2 * kBytes + 100, kBytes);
      const Pause pause(comm);
      if (rank == 0) pause.stop_rank_one();
      rw_request* request = nullptr;
      if (variant == Variant::kBehindARequest)
        rw_iall_reduce(comm, in.data(), out.data(), kBytes, RW_U8, RW_SUM, &request);
      const rw_status status = rw_all_reduce(comm, in.data(), out.data(), kBytes, RW_U8, RW_SUM, nullptr);
      if (rank == 1) return returned.mark();

      EXPECT_EQ(status, RW_ERROR_TIMEOUT);
      const std::vector before(all.begin(), all.end());
      EXPECT_EQ(other_than(1, all.last(kBytes / 2)), 0) << "the rest of the buffer was lost";
      pause.resume_rank_one();
      returned.await();
      EXPECT_TRUE(std::ranges::equal(all, before));
    });
  }
}

TEST(SharedBuffers, ACallThatReadsFromARankThatHasLeftItFails) {
  run_ranks({2}, [&](rw_comm* comm, int rank) {
    const Octets data = allocate(comm, 64 << 10, 1);
    const Pause pause(comm);
    if (rank == 1) {
      EXPECT_EQ(rw_all_reduce(comm, data.data(), data.data(), data.size(), RW_U8, RW_SUM, nullptr), RW_ERROR_ABORTED);
      EXPECT_EQ(std::ranges::count(data, 41), 0) << "it read what rank 0 stored later";
      return;
    }
    pause.stop_rank_one();
    rw_request* request = nullptr;
    ASSERT_RW_OK(comm, rw_iall_reduce(comm, data.data(), data.data(), data.size(), RW_U8, RW_SUM, &request));
    rw_comm_abort(comm, nullptr);
    EXPECT_EQ(rw_wait(comm, request), RW_ERROR_ABORTED);
    std::ranges::fill(data, 40);
    pause.resume_rank_one();
    sleep_seconds(0.3);
  });
}

TEST(SharedBuffers, OneThatAnotherCommunicatorUsesIsNotFreed) {
  run_ranks({2}, [](rw_comm* comm, int rank) {
    const Comm child = copy_of(comm);
    const Octets data = allocate(comm, 1 << 20, rank);
    if (rank == 1) {
      for (int i = 0; i < 2; ++i) {
        EXPECT_RW_OK(comm, rw_barrier(comm, nullptr));
        EXPECT_RW_OK(child.get(), rw_send(child.get(), data.data(), 1000, RW_U8, 0, nullptr));
      }
      return;
    }
    const auto expect_refusal = [&] {
      EXPECT_EQ(rw_free(comm, data.data()), RW_ERROR_INVALID_ARGUMENT);
      EXPECT_THAT(rw_last_error(comm), HasSubstr("in use by an unfinished call"));
      EXPECT_RW_OK(comm, rw_barrier(comm, nullptr));
    };
    rw_request* request = nullptr;
    ASSERT_RW_OK(child.get(), rw_irecv(child.get(), &data[5000], 1000, RW_U8, 1, &request));
    expect_refusal();
    EXPECT_RW_OK(child.get(), rw_wait(child.get(), request));

    std::thread blocked([&] { EXPECT_RW_OK(child.get(), rw_recv(child.get(), &data[9000], 1000, RW_U8, 1, nullptr)); });
    sleep_seconds(0.3);
    expect_refusal();
    blocked.join();
    EXPECT_EQ(std::ranges::count(data, 1), 2000);
    EXPECT_RW_OK(comm, rw_free(comm, data.data()));
  });
}

TEST(SharedBuffers, OneThatAChildUsesOutlivesItsCommunicator) {
  run_ranks({2}, [](rw_comm* comm, int rank) {
    Comm parent = copy_of(comm);
    const Comm child = copy_of(parent.get());
    const Octets data = allocate(parent.get(), kMoreThanFits, rank);
    rw_request* request = nullptr;
    if (rank == 1) {
      ASSERT_RW_OK(child.get(), rw_isend(child.get(), data.data(), data.size(), RW_U8, 0, &request));
    }
    parent.reset();
    EXPECT_RW_OK(comm, rw_barrier(comm, nullptr));
    if (rank == 1) {
      EXPECT_RW_OK(child.get(), rw_wait(child.get(), request));
      return;
    }
    std::vector<std::uint8_t> received(kMoreThanFits);
    EXPECT_RW_OK(child.get(), rw_recv(child.get(), received.data(), received.size(), RW_U8, 1, nullptr));
    EXPECT_EQ(other_than(1, received), 0);
  });
}

class Misuse : public testing::TestWithParam<const char*> {
 protected:
  static Job job(int size) { return {size, {{"RANKWIRE_TRANSPORT", GetParam()}, {"RANKWIRE_TIMEOUT", "10"}}}; }
};

TEST_P(Misuse, OutputBlocksThatOverlapAreRefused) {
  run_ranks(job(3), [](rw_comm* comm, int) {
    const std::array<std::size_t, 3> counts = {4, 4, 4};
    const std::array<std::size_t, 3> crowded = {7, 0, 4};
    const std::array<std::size_t, 3> shuffled = {8, 0, 4};
    std::array<std::int32_t, 12> in{};
    std::array<std::int32_t, 12> out{};
    const auto all_to_all = [&](const auto& in_offsets, const auto& out_offsets) {
      return rw_all_to_all_v(comm, in.data(), counts.data(), in_offsets.data(), out.data(), counts.data(),
                             out_offsets.data(), RW_I32, nullptr);
    };
    EXPECT_EQ(rw_all_gather_v(comm, in.data(), out.data(), counts.data(), crowded.data(), RW_I32, nullptr),
              RW_ERROR_INVALID_ARGUMENT);
    EXPECT_STREQ(rw_last_error(comm), "rw_all_gather_v: the blocks of out at offsets[2] and offsets[0] overlap");
    EXPECT_EQ(all_to_all(shuffled, crowded), RW_ERROR_INVALID_ARGUMENT);
    EXPECT_RW_OK(comm, all_to_all(crowded, shuffled));  // reading twice does no harm
  });
}

TEST_P(Misuse, ASendKeepsItsBytesWhenALaterCallOverwritesThem) {
  run_ranks(job(3), [](rw_comm* comm, int rank) {
    const int next = (rank + 1) % 3;
    const int previous = (rank + 2) % 3;
    for (const std::size_t shift : {0, 100'000}) {
      std::vector<std::uint8_t> data(kMoreThanFits + shift, rank + 1);
      if (rank == 2) sleep_seconds(0.1);
      rw_group_start(comm);
      EXPECT_RW_OK(comm, rw_send(comm, data.data(), kMoreThanFits, RW_U8, next, nullptr));
      EXPECT_RW_OK(comm, rw_recv(comm, data.data() + shift, kMoreThanFits, RW_U8, previous, nullptr));
      EXPECT_RW_OK(comm, rw_group_end(comm));
      EXPECT_EQ(other_than(previous + 1, Octets(data).subspan(shift)), 0);
    }

    std::vector<std::uint8_t> data(kMoreThanFits, rank + 1);
    rw_request* request = nullptr;
    ASSERT_RW_OK(comm, rw_isend(comm, data.data(), data.size(), RW_U8, next, &request));
    EXPECT_RW_OK(comm, rw_all_reduce(comm, data.data(), data.data(), data.size(), RW_U8, RW_SUM, nullptr));
    EXPECT_EQ(other_than(6, data), 0);
    EXPECT_RW_OK(comm, rw_recv(comm, data.data(), data.size(), RW_U8, previous, nullptr));
    EXPECT_EQ(other_than(previous + 1, data), 0);
    EXPECT_RW_OK(comm, rw_wait(comm, request));
  });
}

TEST_P(Misuse, ACallThatWouldRaceAReceiveOrACollectiveIsRefused) {
  run_ranks(job(2), [](rw_comm* comm, int rank) {
    std::array<std::int32_t, 8> data = {};
    const std::int32_t own = rank + 1;
    const auto expect_refusal = [&](rw_status status, const char* rival) {
      EXPECT_EQ(status, RW_ERROR_INVALID_ARGUMENT);
      EXPECT_THAT(rw_last_error(comm), HasSubstr(std::string("overlaps that of ") + rival));
    };
    rw_group_start(comm);
    EXPECT_RW_OK(comm, rw_recv(comm, &data[1], 1, RW_I32, 1 - rank, nullptr));
    expect_refusal(rw_send(comm, data.data(), 2, RW_I32, 1 - rank, nullptr), "recv #1");
    expect_refusal(rw_recv(comm, &data[1], 1, RW_I32, rank, nullptr), "recv #1");
    expect_refusal(rw_all_reduce(comm, data.data(), &data[4], 2, RW_I32, RW_SUM, nullptr), "recv #1");
    EXPECT_RW_OK(comm, rw_all_reduce(comm, &own, &data[2], 1, RW_I32, RW_SUM, nullptr));
    expect_refusal(rw_send(comm, &data[2], 1, RW_I32, 1 - rank, nullptr), "all_reduce #2");
    // These read what another reads, or run after it.
    EXPECT_RW_OK(comm, rw_send(comm, &own, 1, RW_I32, 1 - rank, nullptr));
    EXPECT_RW_OK(comm, rw_all_reduce(comm, &data[2], &data[3], 1, RW_I32, RW_SUM, nullptr));
    EXPECT_RW_OK(comm, rw_group_end(comm));
    EXPECT_THAT(data, ElementsAre(0, 2 - rank, 3, 6, 0, 0, 0, 0));
  });
}

TEST_P(Misuse, WhatACallInPlaceLeavesAsItIsMayBeSentMeanwhile) {
  run_ranks(job(2), [](rw_comm* comm, int rank) {
    std::array<std::int32_t, 2> gathered = {rank, rank};
    std::int32_t weight = 7 * (1 - rank);
    std::array<std::int32_t, 2> received = {};
    rw_group_start(comm);
    EXPECT_RW_OK(comm, rw_all_gather(comm, &gathered[rank], gathered.data(), 1, RW_I32, nullptr));
    EXPECT_RW_OK(comm, rw_broadcast(comm, &weight, &weight, 1, RW_I32, 0, nullptr));
    EXPECT_EQ(rw_send(comm, &gathered[1 - rank], 1, RW_I32, 1 - rank, nullptr), RW_ERROR_INVALID_ARGUMENT);
    EXPECT_RW_OK(comm, rw_send(comm, rank == 0 ? &weight : &gathered[1], 1, RW_I32, 1 - rank, nullptr));
    EXPECT_RW_OK(comm, rw_recv(comm, &received[rank], 1, RW_I32, 1 - rank, nullptr));
    EXPECT_RW_OK(comm, rw_group_end(comm));
    EXPECT_EQ(received[rank], rank == 0 ? 1 : 7);
  });
}

TEST_P(Misuse, ASecondThreadFailsTheCommunicatorOnEveryRank) {
  run_ranks(job(2), [](rw_comm* comm, int rank) {
    std::int32_t value = 0;
    if (rank == 1) {
      while (await_failure(comm) == RW_OK) sleep_seconds(0.01);
    } else {
      std::thread first([&] { EXPECT_NE(rw_recv(comm, &value, 1, RW_I32, 1, nullptr), RW_OK); });
      sleep_seconds(0.3);
      EXPECT_EQ(rw_send(comm, &rank, 1, RW_I32, 1, nullptr), RW_ERROR_INVALID_ARGUMENT);
      first.join();
    }
    EXPECT_THAT(rw_last_error(comm), HasSubstr("a second thread of rank 0 called rw_send"));
    EXPECT_THAT(culprits(comm), ElementsAre(0));
  });
}

TEST_P(Misuse, ThreadsMayTakeTurnsButNotInsideAGroup) {
  run_ranks(job(1), [](rw_comm* comm, int) {
    const auto barrier_on_another_thread = [&] {
      rw_status status = RW_OK;
      std::thread([&] { status = rw_barrier(comm, nullptr); }).join();
      return status;
    };
    EXPECT_RW_OK(comm, barrier_on_another_thread());
    rw_group_start(comm);
    EXPECT_EQ(barrier_on_another_thread(), RW_ERROR_INVALID_ARGUMENT);
    EXPECT_THAT(rw_last_error(comm), HasSubstr("a second thread"));
    EXPECT_NE(rw_group_end(comm), RW_OK);
  });
}

TEST_P(Misuse, DestroyingEndsAnotherThreadsCallFirst) {
  run_ranks(job(2), [](rw_comm* comm, int rank) {
    Comm child = copy_of(comm);
    if (rank == 0) {
      std::thread blocked([inner = child.get()] { EXPECT_EQ(rw_barrier(inner, nullptr), RW_ERROR_INVALID_ARGUMENT); });
      sleep_seconds(0.3);
      child.reset();
      blocked.join();
    }
    EXPECT_RW_OK(comm, rw_barrier(comm, nullptr));
  });
}

INSTANTIATE_TEST_SUITE_P(Links, Misuse, testing::Values("shm", "tcp"), [](auto info) { return info.param; });

}  // namespace
}  // namespace rw::test
