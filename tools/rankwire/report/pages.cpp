// Sets a document on pages.
#include <algorithm>
#include <numeric>

#include "rankwire/files/printable.hpp"
#include "rankwire/report/document.hpp"

namespace rw::tool::report {
namespace {

constexpr double kMargin = 36;
constexpr double kTextWidth = kPageSize.x - 2 * kMargin;
constexpr double kBottom = kPageSize.y - kMargin - 6;
constexpr double kLeading = 1.4;
constexpr double kBodySize = 9;
constexpr double kGap = 7;
constexpr double kFigureWidth = 0.43 * kTextWidth;
constexpr double kMaxWideScale = 0.75;  // A pixel, in points.
constexpr double kFigureHeader = 55;
constexpr std::size_t kMaxUnbrokenLines = 8;

constexpr double kMaxTableSize = 8;
constexpr double kMinTableSize = 6.5;
// In ems.
constexpr double kCellPadding = 0.5;
constexpr double kMinWrappedColumn = 12;

using Lines = std::vector<std::string>;

struct Column {
  std::size_t index;
  double ems;  ///< With its padding.
};

double total_ems(const std::vector<Column>& columns, double widest) {
  return std::accumulate(columns.begin(), columns.end(), 0.0,
                         [&](double sum, const Column& column) { return sum + std::min(column.ems, widest); });
}

/// Runs of columns that fit a page. Each starts with the table's first column, which names the rows.
std::vector<std::vector<Column>> cut_into_bands(const std::vector<Column>& columns) {
  std::vector<std::vector<Column>> bands(1);
  for (const Column& column : columns) {
    bands.back().push_back(column);
    if (total_ems(bands.back(), kMinWrappedColumn) * kMinTableSize <= kTextWidth) continue;
    bands.back().pop_back();
    bands.push_back({columns.front(), column});
  }
  return bands;
}

/// Narrows the widest columns until all fit, and gives the size of the type.
double fit_to_page(std::vector<Column>& columns) {
  const double size = std::clamp(kTextWidth / total_ems(columns, 2 * kMinWrappedColumn), kMinTableSize, kMaxTableSize);
  double widest = kTextWidth / size;
  while (total_ems(columns, widest) * size > kTextWidth + 0.01) widest -= 0.25;
  for (Column& column : columns) column.ems = std::min(column.ems, widest);
  return size;
}

class Typesetter {
 public:
  Typesetter(const std::string& footer, const MeasureText& measure, const std::function<void(const Drawing&)>& on_page)
      : footer_(footer), measure_(measure), on_page_(on_page) {}

  void operator()(const Heading& heading) {
    make_room(110);  // Keeps a heading on the same page as what follows.
    if (y_ > kMargin) y_ += kGap;
    bookmarks_.push_back({heading, pages_ + 1, y_});
    write(heading.text, heading.level == 1 ? 15 : 11.5, true);
    y_ += kGap / 2;
  }

  void operator()(const Caption& caption) {
    make_room(55);
    write(caption.text, kBodySize, true);
    y_ += 2;
  }

  void operator()(const Paragraph& paragraph) {
    write(paragraph.text, kBodySize, false);
    y_ += kGap;
  }

  void operator()(const Note& note) {
    write("Note: " + note.text, kBodySize, false, 0, kMuted);
    y_ += kGap;
  }

  void operator()(const Bullets& bullets) {
    for (const std::string& item : bullets.items) {
      const std::size_t lines = wrap(item, (kTextWidth - 12) / kBodySize, false).size();
      make_room(std::min(lines, kMaxUnbrokenLines) * kBodySize * kLeading);
      page_.add(Circle{{kMargin + 4, y_ + kBodySize * kLeading / 2}, 1.3, {kInk}});
      write(item, kBodySize, false, 12);
    }
    y_ += kGap;
  }

  void operator()(const Callout& callout) {
    constexpr double kIndent = 12;
    constexpr double kPadding = 4;
    const auto [ink, wash] = colours_of(callout.tone);
    std::vector<Label> lines;
    const auto add = [&](const std::string& text, double size, Colour colour, bool is_bold) {
      for (std::string& line : wrap(text, (kTextWidth - 2 * kIndent) / size, is_bold))
        lines.push_back({{}, std::move(line), size, Anchor::kStart, colour, is_bold});
    };
    add(callout.title, callout.is_headline ? 17 : kBodySize + 1, ink, true);
    for (const std::string& line : callout.lines) add(line, kBodySize, kInk, false);

    // Line by line, since a long one may be taller than a page.
    const auto paint = [&, ink = ink, wash = wash](double height) {
      page_.add(Box{{kMargin, y_}, {kTextWidth, height + 0.5}, {wash}});
      page_.add(Box{{kMargin, y_}, {4, height + 0.5}, {ink}});
      y_ += height;
    };
    make_room(std::min(lines.size(), kMaxUnbrokenLines) * (kBodySize + 1) * kLeading + 2 * kPadding);
    if (callout.is_headline) bookmarks_.push_back({{1, callout.title}, pages_ + 1, y_});
    paint(kPadding);
    for (Label& line : lines) {
      make_room(line.size * kLeading);
      line.at = {kMargin + kIndent, y_ + line.size * kLeading / 2};
      paint(line.size * kLeading);
      page_.add(std::move(line));
    }
    paint(kPadding);
    y_ += kGap / 2;
  }

  void operator()(PageBreak /*unused*/) { make_room(kPageSize.y); }

  /// Narrow figures that follow each other stand two abreast.
  void operator()(const Figure& figure) {
    if (figure.is_wide) {
      const double height = figure.drawing.size.y * wide_scale(figure);
      make_room(height);
      page_.place(figure.drawing, {kMargin, y_}, wide_scale(figure));
      y_ += height + kGap;
      return;
    }
    const double scale = std::min(kFigureWidth / figure.drawing.size.x, (kBottom - kMargin) / figure.drawing.size.y);
    const double height = figure.drawing.size.y * scale;
    if (last_figure_ && last_figure_->second == y_ && last_figure_->first + height <= y_) {
      page_.place(figure.drawing, {kMargin + (kTextWidth + kGap) / 2, last_figure_->first}, scale);
      last_figure_.reset();
      return;
    }
    make_room(height);
    page_.place(figure.drawing, {kMargin, y_}, scale);
    last_figure_ = {y_, y_ + height + kGap};
    y_ = last_figure_->second;
  }

  void operator()(const Table& table) {
    std::vector<Column> columns;
    for (std::size_t i = 0; i < table.columns.size(); ++i) {
      double ems = measure_(table.columns[i], true);
      for (const Table::Row& row : table.rows) ems = std::max(ems, measure_(row.at(i), false));
      columns.push_back({i, ems + 2 * kCellPadding + 0.01});
    }
    if (columns.empty()) return;
    for (std::vector<Column>& band : cut_into_bands(columns)) {
      const double size = fit_to_page(band);
      write_table(table, band, size);
      y_ += kGap;
    }
  }

  /// A wide figure stays with its heading and the note between them.
  void keep_together(const Figure& figure) { make_room(figure.drawing.size.y * wide_scale(figure) + kFigureHeader); }

  std::vector<Bookmark> finish() && {
    end_page();
    return std::move(bookmarks_);
  }

 private:
  static double wide_scale(const Figure& figure) {
    const Point size = figure.drawing.size;
    return std::min({kMaxWideScale, kTextWidth / size.x, (kBottom - kMargin - kFigureHeader) / size.y});
  }

  void end_page() {
    const double y = kPageSize.y - kMargin / 1.5;
    page_.add(Label{{kMargin, y}, wrap(footer_, (kTextWidth - 40) / 7, false).front(), 7, Anchor::kStart, kMuted});
    page_.add(Label{{kMargin + kTextWidth, y}, std::to_string(++pages_), 7, Anchor::kEnd, kMuted});
    on_page_(page_);
    page_.shapes.clear();
    last_figure_.reset();
    y_ = kMargin;
  }

  /// True if that took a new page.
  bool make_room(double height) {
    if (y_ + height <= kBottom || y_ == kMargin) return false;
    end_page();
    return true;
  }

  /// Breaks after a space or a comma where it can, and otherwise anywhere.
  Lines wrap(const std::string& raw, double ems, bool is_bold) const {
    const std::string text = files::printable(raw);
    if (measure_(text, is_bold) <= ems) return {text};
    Lines lines(1);
    double used = 0;
    for (const std::string_view character : files::characters_of(text)) {
      const double width = measure_(character, is_bold);
      if (used + width > ems && character != " " && !lines.back().empty()) {
        const std::size_t gap = lines.back().find_last_of(" ,");
        std::string carried = gap == std::string::npos ? "" : lines.back().substr(gap + 1);
        lines.back().resize(lines.back().size() - carried.size());
        used = measure_(carried, is_bold);
        lines.push_back(std::move(carried));
      }
      lines.back() += character;
      used += width;
    }
    return lines;
  }

  void write(const std::string& text, double size, bool is_bold, double indent = 0, Colour colour = kInk) {
    Lines lines = wrap(text, (kTextWidth - indent) / size, is_bold);
    if (lines.size() <= kMaxUnbrokenLines) make_room(lines.size() * size * kLeading);
    for (std::string& line : lines) {
      make_room(size * kLeading);
      page_.add(
          Label{{kMargin + indent, y_ + size * kLeading / 2}, std::move(line), size, Anchor::kStart, colour, is_bold});
      y_ += size * kLeading;
    }
  }

  /// A row as the lines that it takes, each with a piece of every cell.
  std::vector<Lines> wrap_row(const Table::Row& row, const std::vector<Column>& columns, bool is_bold) const {
    std::vector<Lines> lines;
    for (std::size_t i = 0; i < columns.size(); ++i) {
      Lines cell = wrap(row[columns[i].index], columns[i].ems - 2 * kCellPadding, is_bold);
      lines.resize(std::max(lines.size(), cell.size()), Lines(columns.size()));
      for (std::size_t line = 0; line < cell.size(); ++line) lines[line][i] = std::move(cell[line]);
    }
    return lines;
  }

  void write_table(const Table& table, const std::vector<Column>& columns, double size) {
    const double line_height = size * kLeading;
    const double width = total_ems(columns, kTextWidth) * size;
    const auto write_line = [&](const Lines& pieces, bool is_bold) {
      double x = kMargin + kCellPadding * size;
      for (std::size_t i = 0; i < columns.size(); x += columns[i++].ems * size) {
        if (!pieces[i].empty())
          page_.add(Label{{x, y_ + line_height / 2}, pieces[i], size, Anchor::kStart, kInk, is_bold});
      }
      y_ += line_height;
    };
    const std::vector<Lines> header = wrap_row(table.columns, columns, true);
    const auto write_header = [&] {
      page_.add(Box{{kMargin, y_}, {width, line_height * header.size()}, {kTint}});
      for (const Lines& line : header) write_line(line, true);
    };

    make_room(line_height * (header.size() + 2));
    write_header();
    for (const Table::Row& row : table.rows) {
      const std::vector<Lines> lines = wrap_row(row, columns, false);
      // A short row stays whole. A long one may be taller than a page.
      if (lines.size() <= kMaxUnbrokenLines && make_room(line_height * lines.size())) write_header();
      for (const Lines& line : lines) {
        if (make_room(line_height)) write_header();
        write_line(line, false);
      }
      page_.add(Box{{kMargin, y_}, {width, 0.3}, {kFaint}});
    }
  }

  const std::string& footer_;
  const MeasureText& measure_;
  const std::function<void(const Drawing&)>& on_page_;
  Drawing page_ = {"", kPageSize};
  int pages_ = 0;
  std::vector<Bookmark> bookmarks_;
  double y_ = kMargin;
  std::optional<std::pair<double, double>> last_figure_;  ///< The top and the bottom of one that has room beside it.
};

}  // namespace

std::vector<Bookmark> lay_out_pages(const Document& document, const std::string& footer, const MeasureText& measure,
                                    const std::function<void(const Drawing&)>& on_page) {
  Typesetter typesetter(footer, measure, on_page);
  for (std::size_t i = 0; i < document.size(); ++i) {
    const auto* const figure = i + 2 < document.size() ? std::get_if<Figure>(&document[i + 2]) : nullptr;
    if (figure != nullptr && figure->is_wide && std::holds_alternative<Heading>(document[i]))
      typesetter.keep_together(*figure);
    std::visit(typesetter, document[i]);
  }
  return std::move(typesetter).finish();
}

}  // namespace rw::tool::report
