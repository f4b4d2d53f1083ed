#include "observer/parked_threads.hpp"

#include <sys/syscall.h>

#include <array>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>

namespace rw::observer {
namespace {

bool is_parked(const std::filesystem::path& thread) {
  long call = -1;
  std::array<std::uint64_t, 4> arguments{};
  std::ifstream file(thread / "syscall");
  file >> call >> std::hex >> arguments[0] >> arguments[1] >> arguments[2] >> arguments[3];
  if (!file) return false;
  switch (call) {
    case SYS_futex: return arguments[3] == 0;
    case SYS_ppoll: return arguments[2] == 0;
#ifdef SYS_poll
    case SYS_poll: return static_cast<int>(arguments[2]) < 0;
    case SYS_epoll_wait:
#endif
    case SYS_epoll_pwait: return static_cast<int>(arguments[3]) < 0;
    default: return false;
  }
}

}  // namespace

bool are_other_threads_parked(int thread) {
  std::error_code error;
  std::filesystem::directory_iterator other("/proc/self/task", error);
  for (; !error && other != std::filesystem::directory_iterator(); other.increment(error)) {
    std::string name;
    std::ifstream(other->path() / "comm") >> name;
    if (other->path().filename() != std::to_string(thread) && !name.starts_with("rw-") && !is_parked(other->path()))
      return false;
  }
  return !error;
}

}  // namespace rw::observer
