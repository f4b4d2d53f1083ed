#pragma once

#include <string>
#include <vector>

namespace rw::topology {

/// What is known about the files that a machine was read from. All is empty for the live one.
struct Origin {
  std::vector<std::string> formats = {};
  std::vector<std::string> gaps = {};   ///< What is missing because the text was cut.
  std::vector<std::string> notes = {};  ///< What a format cannot tell, or what was assumed.
  std::vector<int> gpu_numbers = {};    ///< The machine's own number for each GPU, if the files leave some out.
};

}  // namespace rw::topology
