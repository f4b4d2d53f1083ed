#include "util/settings.hpp"
#include "rankwire/run/command.hpp"
#include "rankwire/launch/local_job.hpp"

namespace rw {

int execute(const RunCommand& command) {
  constexpr Console kConsole = {"Run"};
  if (const auto settings = read_settings(nullptr, process_environment); !settings.ok()) {
    return kConsole.fail(settings.status(), kExitCouldNotRun);
  }
  return run_local_job({command.program, command.ranks}, kConsole);
}

}  // namespace rw
