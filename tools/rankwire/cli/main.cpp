#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>

#include "rankwire/cli/commands.hpp"
#include "rankwire/launch/console.hpp"

namespace {

using namespace rw::tool;

constexpr unsigned kSecondsToExit = 5;

/// A file or a socket would take the number of a closed stream, and get its text. This way a write fails.
void fill_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(stream, F_GETFD) < 0) ::open("/dev/null", O_RDONLY);
  }
}

/// A network file system may report a full disk only when a descriptor is closed.
int check_output(int status) {
  if (const int copy = ::dup(STDOUT_FILENO); copy >= 0 && ::close(copy) != 0) launch::output_error = errno;
  if (launch::output_error == 0) return status;
  launch::write_now(
      stderr, fmt::format("rankwire: {}\n", rw::system_error("write standard output", launch::output_error).message));
  return launch::kExitCouldNotRun;
}

int run_command(int argc, char** argv) {
  try {
    return std::visit([](const auto& command) { return execute(command); },
                      cli::parse_arguments({argv + 1, argv + argc}));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "rankwire: %s\n", error.what());
    return launch::kExitFailed;
  }
}

/// A driver's exit handlers may wait for a thread that was left behind inside it.
void put_a_deadline_on_exiting(int status) {
  static volatile std::sig_atomic_t kept_status;
  kept_status = status;
  std::fflush(nullptr);
  std::signal(SIGALRM, [](int) { std::_Exit(kept_status); });
  ::alarm(kSecondsToExit);
}

}  // namespace

int main(int argc, char** argv) {
  fill_closed_streams();
  const int status = check_output(run_command(argc, argv));
  put_a_deadline_on_exiting(status);
  return status;
}
