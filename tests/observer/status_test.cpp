// The program, asked about real jobs. Other tests' jobs may be running too, so each looks for its own.
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "observer/endpoint.hpp"
#include "observer/jobs.hpp"
#include "rankwire/status/report.hpp"

namespace rw::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;
using tool::report::Json;

std::string output_of(const std::string& script) {
  const ScratchDirectory directory;
  directory.write("/script", script);
  EXPECT_NE(
      std::system(
          fmt::format("cd '{}' && PATH='{}':$PATH sh script >log 2>&1", directory.path(), PROGRAM_DIRECTORY).c_str()),
      -1);
  return directory.read("/log");
}

/// The job that this process is a rank of.
Json own_job() {
  const Clock::time_point start = Clock::now();
  const Json all = Json::parse(output_of("rankwire status --json"));
  EXPECT_LT(to_seconds(Clock::now() - start), 2);
  EXPECT_EQ(all["schema"], 1);
  for (const Json& job : all["jobs"]) {
    for (const Json& rank : job["ranks"]) {
      if (rank["pid"] == ::getpid()) return job;
    }
  }
  throw std::runtime_error("the job is missing from " + all.dump());
}

void expect_one_finding(const Json& job, const char* state, const char* code, int rank, const char* words) {
  EXPECT_EQ(job["state"], state);
  ASSERT_EQ(job["findings"].size(), 1) << job.dump(1);
  const Json& finding = job["findings"][0];
  EXPECT_EQ(finding["code"], code);
  EXPECT_EQ(finding["ranks"], Json({rank}));
  EXPECT_EQ(finding["hosts"], Json({job["ranks"][rank]["host"]}));
  EXPECT_THAT(finding["message"].get<std::string>(), HasSubstr(words));
}

/// Runs `step` until rank 0, on a thread of its own, has made its `checks`.
void while_stepping(int size, const std::function<void(int rank)>& step, const std::function<void()>& checks) {
  run_ranks({size}, [&](rw_comm* comm, int rank) {
    std::atomic<bool> is_done = false;
    std::jthread asker([&] {
      if (rank != 0) return;
      checks();
      is_done = true;
    });
    for (std::int32_t ends = 0; ends == 0;) {
      step(rank);
      ends = is_done ? 1 : 0;
      ASSERT_RW_OK(comm, rw_all_reduce(comm, &ends, &ends, 1, RW_I32, RW_MAX, nullptr));
    }
  });
}

TEST(LiveStatus, NamesTheRankThatEveryoneWaitsForAndSaysWhatItDoes) {
  const SharedMoment asked;
  run_ranks({6}, [&](rw_comm* comm, int rank) {
    const Comm pair = split_off(comm, rank / 2, "pair");
    const std::jthread asker([&] {
      if (rank != 0) return;
      sleep_seconds(2);
      const Json early = own_job();
      EXPECT_EQ(early["state"], "running");
      EXPECT_TRUE(early["findings"].empty());
      EXPECT_EQ(early["ranks"][4]["call"], "barrier #1");
      EXPECT_EQ(early["ranks"][4]["group"], "pair");
      EXPECT_NEAR(early["ranks"][4]["seconds"].get<double>(), 2.5, 1);
      EXPECT_EQ(early["ranks"][5]["state"], "outside");
      sleep_seconds(3.3);
      expect_one_finding(own_job(), "stalled", "stalled-rank", 5, "is alive and outside any call");
      asked.mark();
    });
    if (rank == 5) asked.await();
    EXPECT_RW_OK(pair.get(), rw_barrier(pair.get(), nullptr));
    EXPECT_RW_OK(comm, rw_barrier(comm, nullptr));
  });
}

TEST(LiveStatus, NamesAStoppedRankInALargeJobAndHarmsNobody) {
  run_ranks({36, {{"RANKWIRE_TRANSPORT", "shm"}}}, [&](rw_comm* comm, int rank) {
    ASSERT_RW_OK(comm, rw_barrier(comm, nullptr));
    const std::jthread asker([&] {
      if (rank != 0) return;
      sleep_seconds(5.5);
      const Json job = own_job();
      expect_one_finding(job, "stalled", "stalled-rank", 21, "is stopped");
      EXPECT_EQ(job["ranks"][21]["state"], "stopped");
      ::kill(job["ranks"][21]["pid"].get<int>(), SIGCONT);
    });
    if (rank == 21) ::raise(SIGSTOP);
    EXPECT_RW_OK(comm, rw_barrier(comm, nullptr));
  });
}

TEST(LiveStatus, NamesARankThatIsThirtyPercentSlowerAndItsCost) {
  while_stepping(
      4, [](int rank) { sleep_seconds(rank == 2 ? 0.052 : 0.04); },
      [] {
        sleep_seconds(7);
        const Json job = own_job();
        expect_one_finding(job, "running", "late-rank", 2, "is steadily last");
        EXPECT_NEAR(job["ranks"][2]["late_share"].get<double>(), 0.23, 0.08);
      });
}

TEST(LiveStatus, FindsNothingInAHealthyJobWithMoreRanksThanCores) {
  const int size = std::min(2 * static_cast<int>(std::thread::hardware_concurrency()) + 1, 33);
  const auto compute = [](int) {
    for (const std::clock_t end = std::clock() + CLOCKS_PER_SEC / 100; std::clock() < end;) {
    }
  };
  while_stepping(size, compute, [] {
    sleep_seconds(5.5);
    for (int look = 0; look < 5; ++look, sleep_seconds(0.3)) EXPECT_EQ(own_job()["findings"], Json::array());
  });
}

TEST(Status, ShowsAFailedJobInEachFormWithNamesThatStayText) {
  const SharedMoment asked;
  run_ranks({3, {}, {1}}, [&](rw_comm* comm, int rank) {
    rw_comm_set_name(comm, "a\"b\x1b[2J");
    rw_barrier(comm, nullptr);
    if (rank == 1) ::raise(SIGKILL);
    ASSERT_EQ(await_failure(comm), RW_ERROR_PEER_FAILED);
    if (rank != 0) return asked.await();
    const Json job = own_job();
    expect_one_finding(job, "failed", "dead-rank", 1, "rank 1 died");
    EXPECT_EQ(job["ranks"][1]["state"], "dead");
    EXPECT_THAT(
        output_of("rankwire status --prometheus m.prom; echo exit $?; cat m.prom\n"
                  "! command -v promtool >/dev/null || promtool check metrics <m.prom || echo refused"),
        AllOf(HasSubstr("exit 1"), HasSubstr("FAIL dead-rank"), HasSubstr("of a\"b\\x1b[2J"), Not(HasSubstr("refused")),
              HasSubstr(fmt::format(R"(job_id="{}",state="failed"}} 1)", job["id"].get<std::string>()))));
    asked.mark();
  });
}

TEST(Status, WatchesUntilItIsEndedAndRedrawsOnlyATerminal) {
  run_ranks({1}, [](rw_comm*, int) {
    const std::string lines = output_of("rankwire status --watch --json | head -n 2");
    for (const std::string_view line : split(lines, '\n')) EXPECT_EQ(Json::parse(line)["schema"], 1);
    EXPECT_EQ(split(lines, '\n').size(), 2);
    EXPECT_THAT(output_of("script -qc 'timeout --foreground 2 rankwire status --watch' /dev/null </dev/null"),
                AllOf(HasSubstr("\x1b[H"), HasSubstr("of 1 rank: running")));
  });
}

TEST(Status, DescribesAJobWhoseRanksAreAllStopped) {
  run_ranks({2}, [&](rw_comm* comm, int rank) {
    std::array<std::int32_t, 2> pids{};
    const std::int32_t own = ::getpid();
    ASSERT_RW_OK(comm, rw_all_gather(comm, &own, pids.data(), 1, RW_I32, nullptr));
    if (rank == 0) {
      EXPECT_THAT(output_of(fmt::format("kill -STOP {0} {1}; sleep 0.1; rankwire status; kill -CONT {0} {1}", pids[0],
                                        pids[1])),
                  AllOf(HasSubstr("no rank answers, and rank 0 (process"),
                        ContainsRegex(fmt::format("1 +[^ ]+ +{} +stopped", pids[1]))));
    }
    EXPECT_RW_OK(comm, rw_barrier(comm, nullptr));
  });
}

TEST(Status, SeesEveryRankOfAJobWhoseFirstCommunicatorIsGone) {
  const SharedMoment asked;
  run_processes({4}, [&](int rank) {
    rw_comm* comm = nullptr;
    ASSERT_RW_OK(nullptr, rw_comm_create(nullptr, &comm));
    const Comm half = split_off(comm, rank / 2);
    rw_comm_destroy(comm);
    if (rank != 0) return asked.await();
    sleep_seconds(0.3);
    const Json job = own_job();
    for (const Json& each : job["ranks"]) EXPECT_EQ(each["state"], "outside");
    asked.mark();
  });
}

// The stranger goes straight to the rank's socket, which its own `status` would not even try.
TEST(Status, TellsAnotherUserNothing) {
  if (::geteuid() != 0) GTEST_SKIP() << "only root can become another user";
  run_ranks({1}, [](rw_comm*, int) {
    const std::string prefix = fmt::format("{}{}/", observer::Endpoint::prefix_of_own_user(),
                                           std::stoull(own_job()["id"].get<std::string>(), nullptr, 16));
    sockaddr_un address{AF_UNIX, {}};
    std::size_t length = 0;
    std::ifstream sockets("/proc/net/unix");
    for (std::string word; sockets >> word;) {
      if (word.starts_with(prefix)) length = word.copy(address.sun_path + 1, sizeof address.sun_path - 1, 1) + 1;
    }
    const auto bytes_heard_as = [&](uid_t user) {
      if (const pid_t child = ::fork(); child != 0) {
        int status = 0;
        ::waitpid(child, &status, 0);
        return WEXITSTATUS(status);
      }
      char byte = 0;
      const int socket = ::setuid(user) == 0 ? ::socket(AF_UNIX, SOCK_STREAM, 0) : -1;
      if (::connect(socket, reinterpret_cast<sockaddr*>(&address), offsetof(sockaddr_un, sun_path) + length) != 0)
        ::_exit(9);
      ::_exit(::read(socket, &byte, 1) == 1 ? 1 : 0);
    };
    EXPECT_EQ(bytes_heard_as(0), 1);
    EXPECT_EQ(bytes_heard_as(54321), 0);
  });
}

TEST(Status, FitsALargeJobOnAScreen) {
  tool::status::JobStatus job{"1"};
  for (int rank = 0; rank < 8192; ++rank)
    job.ranks.push_back(
        {rank, fmt::format("node{}", rank / 8), 100, tool::status::RankState::kInCall, "barrier #7", "world", 9});
  job.ranks[77] = {77, "node9", 4711, tool::status::RankState::kStopped};
  const std::string text = tool::status::status_text({job});
  EXPECT_THAT(
      text, AllOf(ContainsRegex("77 +node9 +4711 +stopped"), ContainsRegex("0-76,78-8191 +1024 hosts +in barrier #7")));
  EXPECT_LT(std::ranges::count(text, '\n'), 10);
}

}  // namespace
}  // namespace rw::test
