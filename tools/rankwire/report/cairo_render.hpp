// The formats that Cairo makes. Each gives RW_ERROR_UNAVAILABLE where Cairo is not installed.
#pragma once

#include <string>

#include "rankwire/report/document.hpp"
#include "rankwire/report/drawing.hpp"
#include "util/status.hpp"

namespace rw::tool::report {

Result<std::string> render_png(const Drawing& drawing);

/// `footer` stands on every page. A character that the font lacks is spelled out as \xNN.
Result<std::string> render_pdf(const Document& document, const std::string& footer);

}  // namespace rw::tool::report
