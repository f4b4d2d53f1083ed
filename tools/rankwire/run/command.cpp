#include "rankwire/run/command.hpp"
#include "rankwire/launch/local_job.hpp"
#include "util/settings.hpp"

namespace rw::tool::run {

int execute(const RunCommand& command) {
  constexpr launch::Console kConsole = {"Run"};
  if (const auto settings = read_settings(nullptr, process_environment); !settings.ok()) {
    return kConsole.fail(settings.status(), launch::kExitCouldNotRun);
  }
  return launch::run_local_job({command.program, command.ranks}, kConsole);
}

}  // namespace rw::tool::run
