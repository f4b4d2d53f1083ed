#include "util/log.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <tuple>

namespace rw {

void Log::write(LogLevel level, std::string_view text) const {
  constexpr int kMaxWaitMs = 100;
  if (!shows(level)) return;
  std::string line = fmt::format("rankwire {}: ", kLogLevelNames[static_cast<std::size_t>(level)]);
  // Names come from users, and must neither end the line nor steer a terminal.
  for (const unsigned char byte : text)
    line += byte < ' ' || byte == 0x7F ? fmt::format("\\x{:02x}", byte) : std::string(1, static_cast<char>(byte));
  line.resize(std::min<std::size_t>(line.size(), PIPE_BUF - 1));  // so that it does not mix with another rank's
  line += '\n';
  // The kernel enforces `ulimit -f` with a fatal signal.
  struct stat file {};
  rlimit limit{};
  if (::fstat(STDERR_FILENO, &file) == 0 && S_ISREG(file.st_mode) && ::getrlimit(RLIMIT_FSIZE, &limit) == 0 &&
      static_cast<rlim_t>(file.st_size) + line.size() > limit.rlim_cur)
    return;
  pollfd room{STDERR_FILENO, POLLOUT, 0};
  if (::poll(&room, 1, kMaxWaitMs) == 1 && room.revents == POLLOUT)
    std::ignore = ::write(STDERR_FILENO, line.data(), line.size());
}

}  // namespace rw
