#include "observer/parked_threads.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <vector>

namespace rw::observer {
namespace {

/// Ours, and those of libraries that never run the application's code: torch's store and CUDA's driver.
constexpr std::array kForeignThreads = {"rw-", "pt_tcpstore", "cuda-EvtHandlr", "cuda0"};

std::string first_line(const std::filesystem::path& file) {
  std::string line;
  std::getline(std::ifstream(file), line);
  return line;
}

bool is_parked(const std::filesystem::path& thread) {
  long call = -1;
  std::array<std::uint64_t, 4> arguments{};
  std::ifstream file(thread / "syscall");
  file >> call >> std::hex >> arguments[0] >> arguments[1] >> arguments[2] >> arguments[3];
  return file && call == SYS_futex && (arguments[1] & FUTEX_PRIVATE_FLAG) != 0 && arguments[3] == 0;
}

/// How much each has run. Nothing unless all are parked.
std::optional<std::vector<std::string>> parked_threads(int but) {
  const std::string program = first_line("/proc/self/comm");
  std::vector<std::string> accounts;
  std::error_code error;
  for (std::filesystem::directory_iterator thread("/proc/self/task", error);
       !error && thread != std::filesystem::directory_iterator(); thread.increment(error)) {
    const std::string name = first_line(thread->path() / "comm");
    const bool is_foreign = name != program && std::ranges::any_of(kForeignThreads, [&](const char* prefix) {
                              return name.starts_with(prefix);
                            });
    if (is_foreign || thread->path().filename() == std::to_string(but)) continue;
    if (!is_parked(thread->path())) return std::nullopt;
    accounts.push_back(first_line(thread->path() / "schedstat"));
  }
  return error ? std::nullopt : std::optional(accounts);
}

}  // namespace

OtherThreads other_threads(int thread) {
  // Twice, since threads that wake each other may each be parked when it is looked at.
  const auto parked = parked_threads(thread);
  if (!parked || parked != parked_threads(thread)) return OtherThreads::kMayRun;
  return parked->empty() ? OtherThreads::kNone : OtherThreads::kParked;
}

}  // namespace rw::observer
