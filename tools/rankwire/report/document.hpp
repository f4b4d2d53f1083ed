// What a report says, apart from its format. Every string is plain text: escaping is the renderer's job.
#pragma once

#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "rankwire/model/finding.hpp"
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
  bool is_wide = false;  ///< On paper it may take a whole page, and not just half of its width.
};

/// How a callout is coloured.
enum class Tone : std::uint8_t { kNeutral, kGood, kWarning, kBad };

inline Tone tone_of(Level level) {
  return std::array{Tone::kNeutral, Tone::kWarning, Tone::kBad}.at(static_cast<std::size_t>(level));
}

struct ToneColours {
  Colour ink;
  Colour wash;
};

inline ToneColours colours_of(Tone tone) {
  return std::array<ToneColours, 4>{
      {{0x52606D, kTint}, {0x1B6E3C, 0xE6F4EA}, {0x8A5A00, 0xFDF1D8}, {0xB71C1C, 0xFBE4E3}}}
      .at(static_cast<std::size_t>(tone));
}

/// A verdict or a finding, in a coloured box.
struct Callout {
  Tone tone = Tone::kNeutral;
  std::string title;
  std::vector<std::string> lines = {};
  bool is_headline = false;
};

/// What follows starts a page, where there are pages.
struct PageBreak {};

using Document =
    std::vector<std::variant<Heading, Paragraph, Caption, Note, Bullets, Table, Figure, Callout, PageBreak>>;

std::string render_markdown(const Document& document);
std::string render_terminal(const Document& document);

/// A part of a page, whose first level of heading is `top_level`.
std::string render_html(const Document& document, int top_level = 3);

// Cairo makes these two. Each gives RW_ERROR_UNAVAILABLE where it is not installed.

Result<std::string> render_png(const Drawing& drawing);

/// `footer` stands on every page, and each heading has a bookmark. A character that the font lacks is spelled out as
/// \xNN.
Result<std::string> render_pdf(const Document& document, const std::string& footer);

/// A4 on its side, in points, because the tables are wide.
inline constexpr Point kPageSize = {842, 595};

/// A text's width, in ems.
using MeasureText = std::function<double(std::string_view text, bool is_bold)>;

/// Where a heading or a headline stands.
struct Bookmark {
  Heading heading;
  int page = 1;
  double y = 0;
};

/// Sets a document on pages, and cuts nothing off. A table that is too wide gets smaller type, then its long cells
/// wrap, and then its later columns form a table of their own.
std::vector<Bookmark> lay_out_pages(const Document& document, const std::string& footer, const MeasureText& measure,
                                    const std::function<void(const Drawing&)>& on_page);

}  // namespace rw::tool::report
