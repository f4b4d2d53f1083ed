#include "hardware/job.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <list>
#include <thread>

#include "hardware/api_rows.hpp"
#include "util/fd.hpp"
#include "util/random.hpp"
#include "util/text.hpp"

namespace rw::gpu {
namespace {

/// How long a job may go without a new row. It outlasts the ranks' own timeout, so they get to say what is wrong.
constexpr std::chrono::seconds kMaxSilence{25};
constexpr const char* kTimeoutSeconds = "16";

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

/// Owns a worker's process.
class Child {
 public:
  Child() = default;
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (pid_ == 0) return;
    ::kill(pid_, SIGKILL);
    ::waitpid(pid_, nullptr, 0);
  }

  Status start(std::vector<std::string> words, std::vector<std::string> variables, int output) {
    posix_spawn_file_actions_t actions;
    ::posix_spawn_file_actions_init(&actions);
    ::posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    pid_t pid = 0;
    const int error = ::posix_spawn(&pid, "/proc/self/exe", &actions, nullptr, pointers_to(words).data(),
                                    pointers_to(variables).data());
    ::posix_spawn_file_actions_destroy(&actions);
    if (error != 0) return system_error("start a worker", error);
    pid_ = pid;
    return {};
  }

  /// For one that has closed its output, and so is ending.
  Status reap(int process) {
    int status = 0;
    ::waitpid(std::exchange(pid_, 0), &status, 0);
    if (WIFSIGNALED(status))
      return make_error(RW_ERROR_SYSTEM, "process {} died of signal {}", process, WTERMSIG(status));
    return status == 0 ? Status()
                       : make_error(RW_ERROR_SYSTEM, "process {} exited with {}", process, WEXITSTATUS(status));
  }

 private:
  pid_t pid_ = 0;
};

std::vector<std::string> environment_for(const Job& job, int process, const std::string& job_id) {
  std::map<std::string, std::string> chosen = job.variables;
  // These jobs stay on this host.
  chosen.insert({{"RANKWIRE_JOB_ID", job_id},
                 {"RANKWIRE_TIMEOUT", kTimeoutSeconds},
                 {"NCCL_SOCKET_IFNAME", "=lo"},
                 {"NCCL_IB_DISABLE", "1"},
                 {"NCCL_NET_PLUGIN", "none"},
                 {"NCCL_RAS_ENABLE", "0"}});
  // NCCL refuses two ranks on one GPU, unless it takes them for different hosts.
  if (job.shares_gpu) chosen["NCCL_HOSTID"] = fmt::format("gpu-check-{}", process);

  std::vector<std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string name(*entry, std::string_view(*entry).find('='));
    if (!chosen.contains(name) && !name.starts_with("RANKWIRE_") && name != "NCCL_COMM_ID")
      variables.emplace_back(*entry);
  }
  for (const auto& [name, value] : chosen) variables.push_back(fmt::format("{}={}", name, value));
  return variables;
}

Status relay_rows(const Fd& output, Table& table) {
  std::string unread;
  for (;;) {
    pollfd event{output.get(), POLLIN, 0};
    if (::poll(&event, 1, Deadline::after(kMaxSilence).left_ms()) == 0) {
      return make_error(RW_ERROR_TIMEOUT, "nothing came for {} s, so the job was ended", kMaxSilence.count());
    }
    char buffer[4096];
    const ssize_t bytes = ::read(output.get(), buffer, sizeof buffer);
    if (bytes <= 0) return {};
    unread.append(buffer, bytes);
    for (std::size_t end = 0; (end = unread.find('\n')) != std::string::npos; unread.erase(0, end + 1)) {
      table.relay(std::string_view(unread).substr(0, end));
    }
  }
}

Status supervise(const Job& job, Table& table) {
  int ends[2];
  if (::pipe2(ends, O_CLOEXEC) != 0) return system_error("make a pipe");
  const Fd output(ends[0]);
  std::list<Child> children;
  {
    const Fd theirs(ends[1]);
    const std::string job_id = random_name();
    for (int process = 0; process < job.processes; ++process) {
      RW_TRY(children.emplace_back().start(
          {"gpu-check", "--worker", job.title, job.rows, job.path, std::to_string(process),
           std::to_string(job.processes), std::to_string(job.threads), job.shares_gpu ? "shared" : "own"},
          environment_for(job, process, job_id), theirs.get()));
    }
  }
  RW_TRY(relay_rows(output, table));
  int process = 0;
  for (Child& child : children) RW_TRY(child.reap(process++));
  return {};
}

}  // namespace

void run_job(const Job& job, Table& table) {
  if (const Status ended = supervise(job, table); !ended.ok()) table.check(job.title + ": the rest", ended);
}

int run_worker(std::span<char*> arguments) {
  if (arguments.size() != 7) return 2;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  const int process = std::stoi(arguments[3]);
  const int threads = std::stoi(arguments[5]);
  const bool shares_gpu = std::string_view(arguments[6]) == "shared";
  std::vector<std::jthread> ranks;
  for (int rank = process * threads; rank < (process + 1) * threads; ++rank) {
    const RankInfo self{arguments[0], arguments[2], rank, std::stoi(arguments[4]) * threads,
                        fmt::format("cuda:{}", shares_gpu ? 0 : rank)};
    ranks.emplace_back([self, rows = arguments[1]] {
      Table table;
      run_rows(self, split(rows, ','), table);
    });
  }
  return 0;
}

int run_as_launched_rank() {
  ::setenv("RANKWIRE_TIMEOUT", "60", 0);
  const char* device = std::getenv("RANKWIRE_DEVICE");
  Table table;
  run_rows({"job", "any", 0, 0, device != nullptr ? device : "cuda"}, split(kRowsAcrossGpus, ','), table);
  return table.is_empty() ? 0 : table.finish();
}

}  // namespace rw::gpu
