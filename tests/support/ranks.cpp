#include "support/ranks.hpp"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "util/random.hpp"

namespace rw::test {
namespace {

constexpr auto kWatchdog = std::chrono::seconds(150);

[[noreturn]] void be_rank(const Job& job, int rank, const std::string& job_id, const std::function<void(int)>& body) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  Variables variables = job.variables;
  variables.insert({{"RANK", std::to_string(rank)},
                    {"WORLD_SIZE", std::to_string(job.size)},
                    {"LOCAL_WORLD_SIZE", std::to_string(job.size)},
                    {"RANKWIRE_JOB_ID", job_id},
                    {"RANKWIRE_TIMEOUT", "60"}});
  for (const auto& [name, value] : variables) ::setenv(name.c_str(), value.c_str(), 1);
  const auto& result = *testing::UnitTest::GetInstance()->current_test_info()->result();
  const int earlier_results = result.total_part_count();
  try {
    SCOPED_TRACE(fmt::format("on rank {} of {}", rank, job.size));
    body(rank);
  } catch (const std::exception& exception) {
    ADD_FAILURE() << "rank " << rank << " threw: " << exception.what();
  }
  std::fflush(nullptr);
  ::_exit(result.total_part_count() == earlier_results ? 0 : 1);
}

}  // namespace

Environment environment_of(Variables variables) {
  return [variables = std::move(variables)](const char* name) {
    const auto found = variables.find(name);
    return found != variables.end() ? std::optional(found->second) : std::nullopt;
  };
}

void run_processes(const Job& job, const std::function<void(int rank)>& body) {
  const std::string job_id = random_name();
  std::vector<pid_t> processes;
  std::fflush(nullptr);
  for (int rank = 0; rank < job.size; ++rank) {
    const pid_t process = ::fork();
    if (process == 0) be_rank(job, rank, job_id, body);
    ASSERT_GT(process, 0);
    processes.push_back(process);
  }

  const auto deadline = Deadline::after(kWatchdog);
  for (int rank = 0; rank < job.size; ++rank) {
    if (job.victims.contains(rank)) continue;
    int status = 0;
    while (::waitpid(processes[rank], &status, WNOHANG) == 0) {
      if (deadline.passed()) ::kill(processes[rank], SIGKILL);
      sleep_seconds(0.001);
    }
    EXPECT_EQ(status, 0) << "rank " << rank
                         << (deadline.passed()     ? " hung"
                             : WIFSIGNALED(status) ? " crashed"
                                                   : " failed");
  }
  for (const int rank : job.victims) {
    ::kill(processes[rank], SIGKILL);
    ::waitpid(processes[rank], nullptr, 0);
  }
}

void run_ranks(const Job& job, const std::function<void(rw_comm* comm, int rank)>& body) {
  run_processes(job, [&](int rank) {
    rw_comm* comm = nullptr;
    ASSERT_RW_OK(nullptr, rw_comm_create(nullptr, &comm));
    body(comm, rank);
    rw_comm_destroy(comm);
  });
}

SharedMoment::SharedMoment()
    : ticks_(static_cast<Clock::rep*>(
          ::mmap(nullptr, sizeof *ticks_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0))) {}

SharedMoment::~SharedMoment() { ::munmap(ticks_, sizeof *ticks_); }

void SharedMoment::mark() const { std::atomic_ref(*ticks_).store(Clock::now().time_since_epoch().count()); }

void SharedMoment::await() const {
  while (std::atomic_ref(*ticks_).load() == 0) sleep_seconds(0.001);
}

double SharedMoment::seconds_since() const {
  return to_seconds(Clock::now().time_since_epoch() - Duration(std::atomic_ref(*ticks_).load()));
}

void sleep_seconds(double seconds) { std::this_thread::sleep_for(from_seconds(seconds)); }

void pause_this_process(double after, double seconds) {
  const pid_t paused = ::getpid();
  if (::fork() != 0) return;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (const auto& [delay, signal] : {std::pair(after, SIGSTOP), {seconds, SIGCONT}}) {
    sleep_seconds(delay);
    ::kill(paused, signal);
  }
  ::_exit(0);
}

rw_status await_failure(rw_comm* comm) {
  const auto deadline = Deadline::after(std::chrono::seconds(1));
  while (rw_comm_check(comm) == RW_OK && !deadline.passed()) sleep_seconds(0.002);
  return rw_comm_check(comm);
}

std::vector<int> culprits(const rw_comm* comm) {
  rw_failure failure{};
  failure.struct_size = sizeof failure;
  EXPECT_EQ(rw_comm_failure(comm, &failure), RW_OK);
  return {failure.ranks, failure.ranks + failure.rank_count};
}

}  // namespace rw::test
