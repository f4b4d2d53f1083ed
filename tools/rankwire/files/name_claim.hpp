// Default names come from the clock, so runs that start together would choose the same.
#pragma once

#include <string>
#include <vector>

namespace rw::tool::files {

/// The length of the random suffix that a run adds to a name that is taken.
inline constexpr std::size_t kNameTagDigits = 8;

/// Reserves a report's name with a marker file. Once the reports exist, they show that the name is taken.
class NameClaim {
 public:
  /// `stem` is the directory and the name, and `files` are all that could be written under it.
  NameClaim(const std::string& stem, const std::vector<std::string>& files);
  NameClaim(const NameClaim&) = delete;
  NameClaim& operator=(const NameClaim&) = delete;
  ~NameClaim();

  /// False if another run has the name, or has had it.
  bool is_granted() const { return is_granted_; }

 private:
  std::string own_marker_;
  bool is_granted_ = false;
};

}  // namespace rw::tool::files
