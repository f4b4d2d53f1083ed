// One rank of one trial of soak.py, which judges what the ranks write.
//
//   soak_rank DIRECTORY SEED FAULT VICTIM start|run|end ROUND STEP DELAY_US TWIST OTHER OTHER_DELAY_US
//
// It runs rounds of random calls, on the job and on random parts of it, as an application that cares about failures
// would. The victim strikes DELAY_US after it enters that phase, or in a run that step of that round. DIRECTORY/<rank>
// then gets one line for each fact.
//
//   kill, stop   the victim gets that signal          differ   it makes a call of its own
//   resume       it is stopped until after a shrink   abort    it aborts; this and resume share rw_alloc buffers
//   cut          the cable after it loses everything  part     its host does, until the others have ended
//   reset        its host's connections are reset     second   another job comes to the same address
//   pause        every rank is stopped for longer than the timeout
//
// A twist adds a second fault to a kill or a stop:
//
//   with-kill, with-stop       rank OTHER gets that signal in the same step
//   shrink-kill, shrink-stop   it gets it during the shrink
//   blind-drop, blind-off      the management network has been lost; with OTHER at 0 or more, only on that host
#include <fmt/ranges.h>

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <random>
#include <thread>

#include "api/handle.hpp"
#include "support/random_program.hpp"
#include "support/ranks.hpp"
#include "support/sanitizers.hpp"

namespace rw::test {
namespace {

using namespace std::chrono_literals;

constexpr int kRounds = 4;
// The steps of a round: the job's allocations and calls, the split, and the part's allocations and calls.
constexpr int kJobSteps = 0;
constexpr int kSplitStep = 1 + kCallsInARound;
constexpr int kPartSteps = kSplitStep + 1;
constexpr std::size_t kMaxBytes = 300'000;
constexpr std::size_t kPeriod = 251;
constexpr Duration kMaxTrial = 60s;
constexpr const char* kReadyForVictim = ".ready";
constexpr const char* kPaused = ".paused";
constexpr const char* kBeforeShrink = ".before";
constexpr int kMaxShrinks = 4;
constexpr const char* kPassedOn = "passed on from a part";

struct Trial {
  std::string directory;
  unsigned seed;
  std::string fault;
  int victim;
  std::string phase;
  int round;
  int step;
  long delay_us;
  std::string twist;
  int other;
  long other_delay_us;
  int rank = std::stoi(std::getenv("RANK"));
  int size = std::stoi(std::getenv("WORLD_SIZE"));

  std::string file_of(int any, std::string_view suffix = "") const {
    return fmt::format("{}/{}{}", directory, any, suffix);
  }

  bool others_have(std::string_view suffix) const {
    for (int any = 0; any < size; ++any) {
      const bool is_spared = any == rank || any == victim || (any == other && has_two_victims());
      if (!is_spared && !std::filesystem::exists(file_of(any, suffix))) return false;
    }
    return true;
  }

  bool has_two_victims() const { return twist.starts_with("with-") || twist.starts_with("shrink-"); }

  /// Whether the victim lives on, and must be kept from going on alone.
  bool strands_victim() const { return fault == "resume" || fault == "part" || fault == "reset"; }
};

class Rank {
 public:
  explicit Rank(const Trial& trial) : trial_(trial) {}

  std::string run() {
    const std::ptrdiff_t descriptors = entries_in("/proc/self/fd");
    const std::ptrdiff_t threads = entries_in("/proc/self/task");
    run_job();
    await_strike();
    if (is_doomed_) ::pause();
    for (const auto deadline = Deadline::after(1s);
         entries_in("/proc/self/task") > threads + kSanitizerThreads && !deadline.passed();)
      sleep_seconds(0.005);  // a joined thread stays listed for a moment
    if (testing::Test::HasFailure()) facts_ += "wrong\n";
    if (entries_in("/proc/self/fd") != descriptors || entries_in("/proc/self/task") > threads + kSanitizerThreads)
      facts_ += "leak\n";
    return facts_;
  }

 private:
  static constexpr int kSanitizerThreads = kHasThreadSanitizer ? 1 : 0;

  bool strikes_in(std::string_view phase, int round) const {
    return trial_.rank == trial_.victim && trial_.phase == phase && (phase != "run" || trial_.round == round);
  }

  void arm(std::string_view phase, int round = 0, int step = 0) {
    const bool is_the_moment = phase == "run" && round == trial_.round && step == trial_.step;
    if (is_the_moment && trial_.twist.starts_with("with-")) arm_second_victim();
    if (trial_.twist.starts_with("blind-") && trial_.rank == trial_.victim && phase == "run" && round == 0 &&
        step == trial_.step / 2) {
      run_command(fmt::format("management {} {}", trial_.twist.substr(6),
                              trial_.other < 0 ? "" : std::to_string(trial_.other)));
    }
    if (!strikes_in(phase, round) || (phase == "run" && step != trial_.step) || trial_.fault == "differ") return;
    if (trial_.fault == "second") return;
    if (trial_.fault != "kill" && trial_.fault != "stop" && trial_.fault != "resume" && trial_.fault != "pause") {
      striker_ = std::thread([this] {
        sleep_seconds(static_cast<double>(trial_.delay_us) / 1e6);
        if (trial_.fault == "abort") rw_comm_abort(job_, nullptr);
        if (trial_.fault == "cut") run_command(fmt::format("cable {} drop", trial_.victim));
        if (trial_.fault == "part") run_command("isolate drop");
        if (trial_.fault == "reset") run_command("isolate reset");
      });
      return;
    }
    signal_in(trial_.delay_us, trial_.fault == "kill" ? SIGKILL : SIGSTOP);
    is_doomed_ = trial_.fault != "resume" && trial_.fault != "pause";
  }

  void arm_second_victim() {
    if (trial_.rank == trial_.other && !std::exchange(is_doomed_, true))
      signal_in(trial_.other_delay_us, trial_.twist.ends_with("kill") ? SIGKILL : SIGSTOP);
  }

  static void signal_in(long delay_us, int signal) {
    sigevent event{};
    event.sigev_notify = SIGEV_SIGNAL;
    event.sigev_signo = signal;
    const itimerspec when = {{}, {delay_us / 1'000'000, delay_us % 1'000'000 * 1000 + 1}};
    timer_t timer{};
    if (::timer_create(CLOCK_MONOTONIC, &event, &timer) != 0 || ::timer_settime(timer, 0, &when, nullptr) != 0)
      std::abort();
  }

  static void run_command(const std::string& command) {
    if (std::system(command.c_str()) != 0) std::abort();
  }

  void await_strike() {
    if (striker_.joinable()) striker_.join();
  }

  /// `members` gives the job's rank for each of `comm`'s.
  void note_error(rw_status status, const rw_comm* comm, const std::vector<int>& members = {}) {
    std::vector<int> ranks = culprits(comm);
    for (int& rank : ranks) rank = members.empty() ? rank : members[rank];
    const std::string message = rw_last_error(comm);
    facts_ += message.find(kPassedOn) != std::string::npos
                  ? "told\n"
                  : fmt::format("error {} [{}] {}\n", rw_status_name(status), fmt::join(ranks, ","), message);
  }

  /// A random program, in which the victim may make one call that the others do not.
  rw_status run_calls(rw_comm* comm, unsigned seed, int round, int step, SpentBuffers& spent) {
    const int own_step = trial_.step - step;
    const bool differs =
        trial_.fault == "differ" && strikes_in("run", round) && own_step >= 0 && own_step <= kCallsInARound;
    const int calls = differs ? own_step % kCallsInARound : kCallsInARound;
    const ProgramOptions options = {kMaxBytes, trial_.fault == "abort" || trial_.fault == "resume",
                                    [&] { arm("run", round, step++); }, kPeriod};
    spent.expect_untouched();
    const rw_status status = try_random_program(comm, seed, calls, options, spent);
    if (status != RW_OK || !differs) return status;
    std::vector<float> values(777'777);
    const rw_status odd = rw_all_reduce(comm, values.data(), values.data(), values.size(), RW_F32, RW_MAX, nullptr);
    EXPECT_NE(odd, RW_OK);
    return odd;
  }

  bool run_part(rw_comm* job, int round) {
    std::mt19937 lots(trial_.seed + round);
    std::vector<int> colors(trial_.size);
    for (int& color : colors) color = static_cast<int>(lots() % 2);
    colors[(trial_.victim + 1) % trial_.size] = colors[trial_.victim];  // A rank alone cannot differ.
    std::vector<int> members;
    for (int rank = trial_.size - 1; rank >= 0; --rank) {
      if (colors[rank] == colors[trial_.rank]) members.push_back(rank);
    }
    rw_comm* child = nullptr;
    arm("run", round, kSplitStep);
    if (const rw_status split = rw_comm_split(job, colors[trial_.rank], -trial_.rank, &child); split != RW_OK)
      return (note_error(split, job), false);
    const Comm part(child, rw_comm_destroy);
    SpentBuffers spent;
    rw_status status = run_calls(child, lots(), round, kPartSteps, spent);
    if (status == RW_OK) status = rw_barrier(child, nullptr);
    const rw_status whole = status == RW_OK || status == RW_ERROR_MISMATCH ? rw_comm_check(job) : await_failure(job);
    spent.expect_untouched();
    if (status == RW_OK) return true;

    // The job's account names the first cause. If it has none, the job must hear of this before the part ends.
    if (whole != RW_OK) return (note_error(whole, job), false);
    note_error(status, child, members);
    rw_comm_abort(job, kPassedOn);
    return false;
  }

  bool run_rounds(rw_comm* job) {
    for (int round = 0; round < kRounds; ++round) {
      if (const rw_status status = run_calls(job, trial_.seed * 10 + round, round, kJobSteps, spent_); status != RW_OK)
        return (note_error(status, job), false);
      if (!run_part(job, round)) return false;
      await_strike();
    }
    arm("end");
    const rw_status status = rw_barrier(job, nullptr);
    if (status != RW_OK) note_error(status, job);
    return status == RW_OK;
  }

  void run_job() {
    arm("start");
    if (const rw_status status = rw_comm_create(nullptr, &job_); status != RW_OK) return note_error(status, nullptr);
    const Comm job(job_, rw_comm_destroy);
    if (run_rounds(job_)) facts_ += "finished\n";
    await_strike();
    if (facts_ != "finished\n" && trial_.phase == "run" && trial_.size > 2) go_on();
    // In half of the trials the survivors are still there when the victim resumes.
    if (trial_.fault == "resume" && trial_.rank != trial_.victim && trial_.delay_us % 2 == 0) {
      std::ofstream(trial_.file_of(trial_.rank, kReadyForVictim)).close();
      while (!std::filesystem::exists(trial_.file_of(trial_.victim))) sleep_seconds(0.01);
    }
    spent_.expect_untouched();
  }

  void go_on() {
    const bool is_stranded = trial_.strands_victim() && trial_.rank == trial_.victim;
    if (is_stranded && trial_.fault == "part") {
      while (!trial_.others_have("")) sleep_seconds(0.01);
      run_command("isolate off");
    }
    // The shrink's victim may be the only rank that has seen the first fault.
    if (trial_.twist.starts_with("shrink-") && trial_.rank == trial_.other)
      std::ofstream(trial_.file_of(trial_.rank, kBeforeShrink)) << facts_;
    // Either of two victims may have failed the job before the other came to its step.
    if (trial_.has_two_victims() && !is_doomed_) arm("run", trial_.round, trial_.step);
    if (trial_.has_two_victims()) arm_second_victim();
    std::vector<int> members(trial_.size);
    std::iota(members.begin(), members.end(), 0);
    rw_comm* failed = job_;
    std::vector<Comm> successors;
    for (int tries = trial_.has_two_victims() ? kMaxShrinks : 1; tries > 0; --tries) {
      rw_comm* shrunk = nullptr;
      const rw_status status = rw_comm_shrink(failed, nullptr, 0, &shrunk);
      if (is_doomed_) ::pause();
      if (status != RW_OK) {
        if (tries > 1) note_second_error(api::last_failure(failed), members);
        continue;
      }
      successors.emplace_back(failed = shrunk, rw_comm_destroy);
      std::vector<int> survivors(rw_comm_size(shrunk));
      for (int rank = 0; rank < std::ssize(survivors); ++rank)
        survivors[rank] = members[rw_comm_former_rank(shrunk, rank)];
      members = survivors;
      SpentBuffers spent;
      const bool works =
          run_calls(shrunk, trial_.seed, kRounds, kJobSteps, spent) == RW_OK && rw_barrier(shrunk, nullptr) == RW_OK;
      spent.expect_untouched();
      if (works) {
        facts_ += fmt::format("survivors [{}]\n", fmt::join(members, ","));
        return;
      }
      if (tries > 1) note_second_error(api::last_failure(shrunk), members);
    }
    facts_ += fmt::format("{} {}\n", is_stranded && failed == job_ ? "refused" : "stranded", rw_last_error(failed));
  }

  void note_second_error(const Error& error, const std::vector<int>& members) {
    facts_ += fmt::format("again {} [{}] {}\n", rw_status_name(error.code),
                          fmt::join(RankNumbers(members).of(error.ranks), ","), error.message);
  }

  const Trial& trial_;
  std::string facts_;
  rw_comm* job_ = nullptr;
  SpentBuffers spent_;
  std::thread striker_;
  bool is_doomed_ = false;
};

void write_facts(const Trial& trial, const std::string& facts) {
  std::ofstream(trial.file_of(trial.rank) + ".part") << facts;
  std::filesystem::rename(trial.file_of(trial.rank) + ".part", trial.file_of(trial.rank));
}

/// The victim stops itself, and the others follow. All go on together, after more than the timeout.
void pause_with_the_others(const Trial& trial, pid_t child) {
  const std::string paused = trial.file_of(trial.victim, kPaused);
  if (trial.rank == trial.victim) {
    std::ofstream(paused).close();
    sleep_seconds(std::stod(std::getenv("RANKWIRE_TIMEOUT")) + 0.5);
    std::filesystem::remove(paused);
  } else {
    ::kill(child, SIGSTOP);
    while (std::filesystem::exists(paused)) sleep_seconds(0.01);
  }
  ::kill(child, SIGCONT);
}

std::string struck(const Trial& trial) {
  std::ifstream before(trial.file_of(trial.rank, kBeforeShrink));
  return std::string(std::istreambuf_iterator(before), {}) + "struck\n";
}

/// Says how the rank ended if it could not say so itself. A stopped one stays so until the others have ended.
void supervise(const Trial& trial, pid_t child) {
  bool is_stopped = false;
  int status = 0;
  for (const Deadline deadline = Deadline::after(kMaxTrial);; sleep_seconds(0.01)) {
    if (::waitpid(child, &status, WNOHANG | WUNTRACED) == child) {
      is_stopped = WIFSTOPPED(status);
      if (!is_stopped) break;
    }
    if (trial.fault == "pause" && (is_stopped || std::filesystem::exists(trial.file_of(trial.victim, kPaused)))) {
      pause_with_the_others(trial, child);
      is_stopped = false;
    }
    if (is_stopped && trial.fault == "resume" && (trial.others_have(kReadyForVictim) || trial.others_have(""))) {
      ::kill(child, SIGCONT);
      is_stopped = false;
    }
    if (!deadline.passed() && !(is_stopped && trial.fault != "resume" && trial.others_have(""))) continue;
    ::kill(child, SIGKILL);
    ::waitpid(child, nullptr, 0);
    return write_facts(trial, is_stopped ? struck(trial) : "hang\n");
  }
  if (status != 0) write_facts(trial, WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL ? struck(trial) : "crash\n");
}

void run_supervised(const Trial& trial) {
  const pid_t child = ::fork();
  if (child != 0) return supervise(trial, child);
  write_facts(trial, Rank(trial).run());
  std::exit(0);
}

/// Only the batch system's id tells the two jobs apart. The second runs other programs, and writes to DIRECTORY/second.
/// Across hosts it finds the port taken, so its rank 0 stays away.
void run_beside_second_job(const Trial& trial) {
  const bool has_one_host = std::getenv("CABLE_ORDER") == nullptr;
  Trial own = trial;
  const pid_t second = has_one_host || trial.rank != 0 ? ::fork() : -1;
  if (second == 0) {
    own.directory += "/second";
    own.seed += 1;
  }
  ::unsetenv("RANKWIRE_JOB_ID");
  ::setenv("SLURM_JOB_ID", own.directory.c_str(), 1);
  ::setenv("MASTER_PORT", "29500", 1);
  sleep_seconds(static_cast<double>(std::mt19937(own.seed * 100 + own.rank)() % 100) / 1000);
  run_supervised(own);
  if (second > 0) ::waitpid(second, nullptr, 0);
}

}  // namespace
}  // namespace rw::test

int main(int count, char** words) try {
  if (count != 12) return 2;
  const rw::test::Trial trial = {words[1],
                                 static_cast<unsigned>(std::stoul(words[2])),
                                 words[3],
                                 std::stoi(words[4]),
                                 words[5],
                                 std::stoi(words[6]),
                                 std::stoi(words[7]),
                                 std::stol(words[8]),
                                 words[9],
                                 std::stoi(words[10]),
                                 std::stol(words[11])};
  (trial.fault == "second" ? rw::test::run_beside_second_job : rw::test::run_supervised)(trial);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "soak_rank: %s\n", error.what());
  return 1;
}
