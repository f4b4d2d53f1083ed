// Sets a document on pages.
#pragma once

#include <functional>

#include "rankwire/report/document.hpp"
#include "rankwire/report/drawing.hpp"

namespace rw::tool::report {

/// A4 on its side, in points, because the tables are wide.
inline constexpr Point kPageSize = {842, 595};

/// A text's width, in ems.
using MeasureText = std::function<double(std::string_view text, bool is_bold)>;

/// Nothing is cut off. A table that is too wide gets smaller type, then its long cells wrap, and then its later columns
/// form a table of their own.
void lay_out_pages(const Document& document, const std::string& footer, const MeasureText& measure,
                   const std::function<void(const Drawing&)>& on_page);

}  // namespace rw::tool::report
