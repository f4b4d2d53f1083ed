#include "util/log.hpp"

#include <fmt/format.h>
#include <poll.h>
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
  pollfd room{STDERR_FILENO, POLLOUT, 0};
  if (::poll(&room, 1, kMaxWaitMs) == 1 && room.revents == POLLOUT)
    std::ignore = ::write(STDERR_FILENO, line.data(), line.size());
}

}  // namespace rw
