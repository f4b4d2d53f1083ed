// A host may go by "gpu1" in one place and by "gpu1.east.example" in another.
#pragma once

#include <set>
#include <string>
#include <vector>

namespace rw::tool {

class HostNames {
 public:
  explicit HostNames(const std::vector<std::string>& names) : names_(names.begin(), names.end()) {}

  /// The names that could be this host's: the very same, or else those that have more or less of its domain.
  std::vector<std::string> fitting(const std::string& name) const;

 private:
  std::set<std::string> names_;
};

/// Each of `names`, as `known` spells it where the two fit each other and nothing else.
std::vector<std::string> respell(const std::vector<std::string>& names, const std::vector<std::string>& known);

}  // namespace rw::tool
