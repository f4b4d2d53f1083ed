#pragma once

#include <gmock/gmock.h>
#include <sys/wait.h>

#include <cstdlib>
#include <string>

#include "support/scratch_directory.hpp"

namespace rw {

/// Runs shell scripts in an empty directory, with the built program on the path.
struct ProgramTest : testing::Test {
  /// Gives the exit status, and keeps both output streams in `output`. `faulty HOW RANK COMMAND...` plants a fault.
  int shell(const std::string& script) {
    directory.write("/script",
                    "faulty() { how=$1 rank=$2; shift 2\n"
                    "  FAULT=$how FAULT_RANK=$rank PATH='" PROGRAM_DIRECTORY "/../tests/faulty':$PATH \"$@\"; }\n" +
                        script);
    const std::string command = "cd '" + directory.path() +
                                "' && PATH='" PROGRAM_DIRECTORY
                                "':$PATH timeout -k 10 120 sh script >log 2>&1 </dev/null";
    const int status = std::system(command.c_str());
    output = directory.read("/log");
    return WEXITSTATUS(status);
  }

  ScratchDirectory directory;
  std::string output;
};

}  // namespace rw
