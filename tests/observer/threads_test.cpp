// A limit on threads, wherever it is met.
#include "observer/jobs.hpp"
#include "support/thread_limit.hpp"

namespace rw::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

/// Empty if every step worked.
std::string first_error_of_a_short_job() {
  rw_comm* made = nullptr;
  if (rw_comm_create(nullptr, &made) != RW_OK) return rw_last_error(nullptr);
  const Comm comm(made, rw_comm_destroy);
  rw_comm* child = nullptr;
  if (rw_comm_split(made, 0, 0, &child) != RW_OK) return rw_last_error(made);
  const Comm twin(child, rw_comm_destroy);
  rw_request* request = nullptr;
  return rw_ibarrier(child, &request) == RW_OK && rw_wait(child, request) == RW_OK ? "" : rw_last_error(child);
}

TEST(ThreadLimit, IsNamedOnEveryRankWhereverItIsMet) {
  for (const char* link : {"shm", "tcp"}) {
    for (const int limited : {0, 2}) {
      for (int limit = 0; limit < 16; ++limit) {
        SCOPED_TRACE(fmt::format("{} threads on rank {} over {}", limit, limited, link));
        run_processes({3, {{"RANKWIRE_TRANSPORT", link}, {"RANKWIRE_TIMEOUT", "10"}}}, [&](int rank) {
          if (rank == limited) threads_left = limit;
          const Deadline soon = Deadline::after(std::chrono::seconds(2));
          const std::string error = first_error_of_a_short_job();
          EXPECT_FALSE(soon.passed());
          if (error.empty() && limit > 4) return;
          EXPECT_THAT(error, AllOf(HasSubstr("cannot start a thread"), HasSubstr(fmt::format("rank {} ", limited)),
                                   Not(HasSubstr("died"))));
        });
      }
    }
  }
}

TEST(ThreadLimit, ThatHasPassedSpoilsNoLaterSplit) {
  run_ranks({2, {{"RANKWIRE_TRANSPORT", "tcp"}, {"RANKWIRE_TIMEOUT", "10"}}}, [](rw_comm* comm, int rank) {
    sleep_seconds(0.2);  // for the threads of start-up to end
    if (rank == 0) threads_left = 0;
    rw_comm* child = nullptr;
    EXPECT_EQ(rw_comm_split(comm, 0, 0, &child), RW_ERROR_SYSTEM);
    threads_left = INT_MAX;
    EXPECT_NE(split_off(comm, 0), nullptr);
  });
}

}  // namespace
}  // namespace rw::test
