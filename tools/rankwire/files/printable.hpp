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

/// They point into `text`. An invalid byte counts as one.
std::vector<std::string_view> characters_of(std::string_view text);

/// The start of `text`, with at most so many.
std::string_view first_characters(std::string_view text, std::size_t count);

/// The columns that printable text takes in a terminal.
std::size_t width_of(std::string_view text);

}  // namespace rw::tool::files
