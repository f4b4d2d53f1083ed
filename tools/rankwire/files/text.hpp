// Pasted text, from the bytes that people save to lines of words.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace rw::tool::files {

/// UTF-8 with plain spaces and line ends, and without colour escapes or the marks of a quotation. Lines keep their
/// numbers.
std::string clean_text(std::string_view bytes);

using Words = std::span<const std::string_view>;

struct Line {
  static constexpr int kNoLabel = -1;

  int number = 0;
  int label = kNoLabel;  ///< The rank that `srun -l` puts in front. The lines of different ranks may be mixed.
  std::vector<std::string_view> words;
  bool may_be_cut = false;  ///< The text ends in its last word.
};

/// Moves `line` on to the next one that has words, and takes that off `text`. False at the end.
bool take_line(std::string_view& text, Line& line);

/// Whether it could name an RDMA device or an interface.
bool is_device_name(std::string_view word);

}  // namespace rw::tool::files
