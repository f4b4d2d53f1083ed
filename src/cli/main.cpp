#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>

#include "cli/commands.hpp"
#include "cli/console.hpp"

namespace {

constexpr unsigned kSecondsToExit = 5;

int run_command(int argc, char** argv) {
  try {
    return std::visit([](const auto& command) { return rw::execute(command); },
                      rw::parse_arguments({argv + 1, argv + argc}));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "rankwire: %s\n", error.what());
    return rw::kExitFailed;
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
  const int status = run_command(argc, argv);
  put_a_deadline_on_exiting(status);
  return status;
}
