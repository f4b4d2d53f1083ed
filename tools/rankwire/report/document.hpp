// What a report says, apart from its format. Every string is plain text: escaping is the renderer's job.
#pragma once

#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "rankwire/report/drawing.hpp"
#include "util/status.hpp"

namespace rw::tool::report {

struct Heading {
  int level = 1;
  std::string text;
};

struct Paragraph {
  std::string text;
};

/// Names the table that follows.
struct Caption {
  std::string text;
};

/// A remark set apart from the text around it.
struct Note {
  std::string text;
};

struct Bullets {
  std::vector<std::string> items;
};

struct Table {
  using Row = std::vector<std::string>;

  Row columns;
  std::vector<Row> rows = {};  ///< Each has a cell for every column.
};

struct Figure {
  std::string path;  ///< Of its image, from the document's directory. Markdown refers to that, and the others draw it.
  Drawing drawing;
};

using Document = std::vector<std::variant<Heading, Paragraph, Caption, Note, Bullets, Table, Figure>>;

std::string render_markdown(const Document& document);
std::string render_terminal(const Document& document);

/// A part of a page, whose headings start at the third level.
std::string render_html(const Document& document);

// Cairo makes these two. Each gives RW_ERROR_UNAVAILABLE where it is not installed.

Result<std::string> render_png(const Drawing& drawing);

/// `footer` stands on every page. A character that the font lacks is spelled out as \xNN.
Result<std::string> render_pdf(const Document& document, const std::string& footer);

/// A4 on its side, in points, because the tables are wide.
inline constexpr Point kPageSize = {842, 595};

/// A text's width, in ems.
using MeasureText = std::function<double(std::string_view text, bool is_bold)>;

/// Sets a document on pages, and cuts nothing off. A table that is too wide gets smaller type, then its long cells
/// wrap, and then its later columns form a table of their own.
void lay_out_pages(const Document& document, const std::string& footer, const MeasureText& measure,
                   const std::function<void(const Drawing&)>& on_page);

}  // namespace rw::tool::report
