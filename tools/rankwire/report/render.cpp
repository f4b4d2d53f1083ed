#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "rankwire/files/printable.hpp"
#include "rankwire/report/document.hpp"

namespace rw::tool::report {
namespace {

using Escape = std::string (*)(std::string_view);

std::string escape_markdown(std::string_view raw) {
  const std::string text = files::printable(raw);
  const auto in_word = [&](std::size_t at) {
    return at < text.size() && std::isalnum(static_cast<unsigned char>(text[at]));
  };
  std::string escaped;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    // An ampersand before a space starts no entity, and scripts look for Primus's heading that has one.
    if (c == '<' || c == '>' || (c == '&' && text.substr(at, 2) != "& ")) {
      escaped += c == '<' ? "&lt;" : c == '>' ? "&gt;" : "&amp;";
      continue;
    }
    // An underscore inside a word is not markup, and names such as NCCL_IB_HCA should stay searchable.
    const bool markup = c == '_' ? !(in_word(at - 1) && in_word(at + 1))
                                 : std::string_view("\\`*[]|~$#").find(c) != std::string_view::npos;
    if (markup) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

std::string escape_link(std::string_view path) {
  std::string link;
  for (const unsigned char c : path) {
    const bool is_plain = (c < 0x80 && std::isalnum(c) != 0) || c == '/' || c == '.' || c == '-' || c == '_';
    link += is_plain ? std::string(1, static_cast<char>(c)) : fmt::format("%{:02X}", c);
  }
  return link;
}

/// The header and then the rows, escaped, with each column padded to one width, or to `widest`.
std::vector<Table::Row> aligned_rows(const Table& table, Escape escape, std::size_t widest = SIZE_MAX) {
  std::vector<Table::Row> rows = table.rows;
  rows.insert(rows.begin(), table.columns);
  for (std::size_t column = 0; column < table.columns.size(); ++column) {
    std::size_t width = 3;
    for (Table::Row& row : rows) {
      row.at(column) = escape(row.at(column));
      width = std::max(width, files::width_of(row[column]));
    }
    width = std::min(width, widest);
    for (Table::Row& row : rows) row[column].append(width - std::min(width, files::width_of(row[column])), ' ');
  }
  return rows;
}

std::string bullet_lines(const Bullets& bullets, Escape escape) {
  std::string lines;
  for (const std::string& item : bullets.items) lines += "- " + escape(item) + "\n";
  return lines;
}

struct Markdown {
  std::string operator()(const Heading& heading) const {
    return std::string(heading.level, '#') + " " + escape_markdown(heading.text) + "\n";
  }
  std::string operator()(const Paragraph& paragraph) const { return escape_markdown(paragraph.text) + "\n"; }
  std::string operator()(const Caption& caption) const {
    return "=======" + escape_markdown(caption.text) + "=======\n";
  }
  std::string operator()(const Figure& figure) const {
    return "![" + escape_markdown(figure.drawing.title) + "](" + escape_link(figure.path) + ")\n";
  }
  std::string operator()(const Note& note) const { return "> Note: " + escape_markdown(note.text) + "\n"; }
  std::string operator()(const Bullets& bullets) const { return bullet_lines(bullets, escape_markdown); }
  std::string operator()(const Callout& callout) const {
    return "**" + escape_markdown(callout.title) + "**\n\n" + (*this)(Bullets{callout.lines});
  }
  std::string operator()(PageBreak /*unused*/) const { return {}; }
  std::string operator()(const Table& table) const {
    std::vector<Table::Row> rows = aligned_rows(table, escape_markdown, 60);
    Table::Row rule;
    for (const std::string& title : rows.front()) rule.emplace_back(files::width_of(title), '-');
    rows.insert(rows.begin() + 1, rule);
    std::string lines;
    for (const Table::Row& row : rows) {
      for (const std::string& cell : row) lines += "| " + cell + " ";
      lines += "|\n";
    }
    return lines;
  }
};

struct Terminal {
  std::string operator()(const Heading& heading) const { return files::printable(heading.text) + "\n"; }
  std::string operator()(const Paragraph& paragraph) const { return files::printable(paragraph.text) + "\n"; }
  std::string operator()(const Caption& caption) const { return files::printable(caption.text) + "\n"; }
  std::string operator()(const Figure& figure) const { return "Figure: " + files::printable(figure.path) + "\n"; }
  std::string operator()(const Note& note) const { return "Note: " + files::printable(note.text) + "\n"; }
  std::string operator()(const Bullets& bullets) const { return bullet_lines(bullets, files::printable); }
  std::string operator()(const Callout& callout) const {
    return files::printable(callout.title) + "\n" + (*this)(Bullets{callout.lines});
  }
  std::string operator()(PageBreak /*unused*/) const { return {}; }
  std::string operator()(const Table& table) const {
    std::string lines;
    for (const Table::Row& row : aligned_rows(table, files::printable)) {
      std::string line;
      for (const std::string& cell : row) line += "  " + cell;
      lines += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
    }
    return lines;
  }
};

/// End tags that HTML implies are left out, since they would be a third of a large report.
struct Html {
  int top_level;

  std::string operator()(const Callout& callout) const {
    const auto [ink, wash] = colours_of(callout.tone);
    return fmt::format(R"(<div class=callout style="--ink:#{0:06x};--wash:#{1:06x}"><{2}>{3}</{2}>{4}</div>)", ink,
                       wash, callout.is_headline ? "h1" : "b", files::escape_xml(callout.title),
                       each_in("<p>", callout.lines));
  }
  std::string operator()(PageBreak /*unused*/) const { return {}; }
  std::string operator()(const Heading& heading) const {
    return fmt::format("<h{0}>{1}</h{0}>", std::min(heading.level + top_level - 1, 6), files::escape_xml(heading.text));
  }
  std::string operator()(const Paragraph& paragraph) const {
    return "<p>" + files::escape_xml(paragraph.text) + "</p>";
  }
  std::string operator()(const Caption& caption) const {
    return "<p class=caption>" + files::escape_xml(caption.text) + "</p>";
  }
  std::string operator()(const Note& note) const {
    return "<p class=note>Note: " + files::escape_xml(note.text) + "</p>";
  }
  std::string operator()(const Figure& figure) const { return render_svg(figure.drawing); }
  std::string operator()(const Bullets& bullets) const { return "<ul>" + each_in("<li>", bullets.items) + "</ul>"; }
  std::string operator()(const Table& table) const {
    std::string html = "<div class=table><table><tr>" + each_in("<th>", table.columns);
    for (const Table::Row& row : table.rows) html += "\n<tr>" + each_in("<td>", row);
    return html + "</table></div>";
  }

  static std::string each_in(const char* tag, const std::vector<std::string>& texts) {
    std::string html;
    for (const std::string& text : texts) html += tag + files::escape_xml(text);
    return html;
  }
};

std::string render(const Document& document, const auto& format) {
  std::string text;
  for (const auto& block : document) {
    if (!text.empty()) text += '\n';
    text += std::visit(format, block);
  }
  return text;
}

}  // namespace

std::string render_markdown(const Document& document) { return render(document, Markdown()); }
std::string render_terminal(const Document& document) { return render(document, Terminal()); }
std::string render_html(const Document& document, int top_level) { return render(document, Html{top_level}); }

}  // namespace rw::tool::report
