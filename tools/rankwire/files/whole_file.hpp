// Writing a file so that nothing is lost: not the old contents, its permissions, a link to it, or an input.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "util/fd.hpp"
#include "util/status.hpp"

namespace rw::tool::files {

/// False leaves the cause in errno.
bool write_all(const Fd& file, std::string_view bytes);

/// Writes a temporary file and renames it, so that a reader finds the old file or the new one, never a part. The new
/// file gets the old one's permissions. A symbolic link is followed.
Status write_whole_file(const std::string& path, std::string_view contents);

/// Removes a file that will be written again. Keeps a symbolic link to it, and saves unusual permissions for then.
void retire_file(const std::string& path);

/// Whether both lead to one file, through any kind of link, or would once it is written.
bool is_same_file(const std::string& first, const std::string& second);

/// Fails if one of `outputs` is the file `input`. `role` is what the user knows that as, such as "--baseline".
Status spare_input(std::string_view role, const std::string& input, std::span<const std::string> outputs);

/// Creates the directory, and fails now if nothing could be written there later.
Status prepare_dump_path(const std::string& directory);

/// The same for one file.
Status prepare_file(const std::string& path);

/// The length of the random suffix that a run adds to a name that is taken.
inline constexpr std::size_t kNameTagDigits = 8;

/// Reserves a report's name with a marker file, since default names come from the clock and runs may start together.
/// Once the reports exist, they show that the name is taken.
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
