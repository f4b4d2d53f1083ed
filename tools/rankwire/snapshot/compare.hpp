#pragma once

#include <string>
#include <vector>

#include "rankwire/snapshot/snapshot.hpp"

namespace rw::tool::snapshot {

struct Difference {
  std::string subject;  ///< Such as "GPU 3", "interface eth0" or "GPU 0 to GPU 1".
  std::string fact;     ///< The snapshot's key, or "listed" if only one side has the subject.
  std::string first;    ///< Empty if it is unknown.
  std::string second;

  void fields(auto& field) { field("subject", subject)("fact", fact)("first", first)("second", second); }
};

/// GPUs are matched by number, and all else by name, so the order of a list makes no difference.
std::vector<Difference> compare(Snapshot first, Snapshot second);

}  // namespace rw::tool::snapshot
