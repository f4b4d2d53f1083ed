#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rw::tool::files {

/// `text` as one line of valid UTF-8 that cannot steer a terminal. Control characters, overrides of the writing
/// direction and invalid bytes become \xNN.
std::string printable(std::string_view text);

/// printable(), for the text or a quoted attribute of HTML or SVG.
std::string escape_xml(std::string_view text);

/// The characters of valid UTF-8. They point into `text`.
std::vector<std::string_view> characters_of(std::string_view text);

}  // namespace rw::tool::files
