#include "rankwire/files/printable.hpp"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>

namespace rw::tool::files {
namespace {

struct Character {
  std::string_view bytes;
  utf8proc_int32_t code = -1;  ///< Negative for an invalid byte.
};

Character take_character(std::string_view& text) {
  Character taken;
  const auto length =
      utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &taken.code);
  taken.bytes = text.substr(0, std::max<std::ptrdiff_t>(length, 1));
  text.remove_prefix(taken.bytes.size());
  return taken;
}

bool is_printable(utf8proc_int32_t code) {
  const bool rearranges = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  const bool is_banned_in_xml = code == 0xFFFE || code == 0xFFFF;
  return code >= 0 && utf8proc_category(code) != UTF8PROC_CATEGORY_CC && !rearranges && !is_banned_in_xml;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    if (const Character next = take_character(text); is_printable(next.code)) {
      shown += next.bytes;
    } else {
      for (const unsigned char byte : next.bytes) shown += fmt::format("\\x{:02x}", byte);
    }
  }
  return shown;
}

std::string escape_xml(std::string_view text) {
  std::string escaped;
  for (const char c : printable(text)) {
    switch (c) {
      case '<': escaped += "&lt;"; break;
      case '>': escaped += "&gt;"; break;
      case '&': escaped += "&amp;"; break;
      case '"': escaped += "&quot;"; break;
      default: escaped += c;
    }
  }
  return escaped;
}

std::vector<std::string_view> characters_of(std::string_view text) {
  std::vector<std::string_view> characters;
  characters.reserve(text.size());
  while (!text.empty()) characters.push_back(take_character(text).bytes);
  return characters;
}

std::string_view first_characters(std::string_view text, std::size_t count) {
  std::string_view rest = text;
  for (; count > 0 && !rest.empty(); --count) take_character(rest);
  return text.substr(0, text.size() - rest.size());
}

std::size_t width_of(std::string_view text) {
  std::size_t columns = 0;
  while (!text.empty()) columns += utf8proc_charwidth(std::max(take_character(text).code, 0));
  return columns;
}

}  // namespace rw::tool::files
