// From the files that people save to text, and from pasted text to lines of words.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "util/status.hpp"

namespace rw::tool::files {

inline constexpr std::size_t kMaxInputBytes = std::size_t{64} << 20;

struct InputFile {
  std::string name;
  std::string bytes;
};

/// "-" is standard input. Fails above kMaxInputBytes, without reading further.
Result<InputFile> load_input(const std::string& path);

inline constexpr std::string_view kReplacement = "\uFFFD";

/// What to do with bytes that are no character: fail, or put kReplacement there.
enum class OnInvalid : std::uint8_t { kRefuse, kReplace };

/// `bytes` are UTF-8, or UTF-16 with a byte-order mark. Gives UTF-8 without the mark. An error starts with `name`.
Result<std::string> decode_text(std::string_view name, std::string_view bytes, OnInvalid on_invalid);

/// Gives decoded text plain spaces and line ends, and removes colour escapes and the marks of a quotation. Lines keep
/// their numbers.
std::string clean_text(std::string_view decoded);

/// Ends a line that was part of an escaped string, and so has no number of its own.
inline constexpr char kEscapedLineEnd = '\x1E';

/// Undoes the escapes of output that was saved in a string of JSON or Python, whole or cut.
std::string unescape_strings(std::string_view text);

using Words = std::span<const std::string_view>;

struct Line {
  static constexpr int kNoLabel = -1;

  int number = 0;
  int label = kNoLabel;  ///< The rank that `srun -l` puts in front. The lines of different ranks may be mixed.
  std::vector<std::string_view> words;
  bool may_be_cut = false;    ///< The text ends in its last word.
  bool is_continued = false;  ///< It ends in kEscapedLineEnd.
};

/// Moves `line` on to the next one that has words, and takes that off `text`. False at the end.
bool take_line(std::string_view& text, Line& line);

/// Whether it could name an RDMA device or an interface.
bool is_device_name(std::string_view word);

}  // namespace rw::tool::files
