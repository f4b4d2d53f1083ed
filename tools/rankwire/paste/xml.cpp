#include "rankwire/paste/xml.hpp"

#include <algorithm>

namespace rw::tool::paste {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;

int lines_in(std::string_view text) { return static_cast<int>(std::ranges::count(text, '\n')); }

/// The name at the start of `text`, which follows "<" or "</".
std::string_view tag_name(std::string_view text) { return text.substr(0, text.find_first_of(" \t\n/<>")); }

bool has_dots(std::string_view text) { return text.find("...") != kNowhere || text.find("\u2026") != kNowhere; }

bool is_root(std::string_view name) { return name == "system" || name == "topology"; }

/// The place of the ">" that ends the tag at `at`. A tag that was cut runs into the end of the text, or into other
/// text.
std::size_t end_of_tag(std::string_view text, std::size_t at) {
  char quote = 0;
  while (++at < text.size()) {
    const char c = text[at];
    if (c == '<' || c == '`' || (c == '\n' && quote != 0)) break;
    if (c == '>' && quote == 0) return at;
    if (c == quote) {
      quote = 0;
    } else if (quote == 0 && (c == '"' || c == '\'')) {
      quote = c;
    }
  }
  return kNowhere;
}

/// A root that is followed by another tag, if need be behind a rank's label, and so is not part of a sentence.
bool starts_document(std::string_view text) {
  if (!is_root(tag_name(text.substr(1)))) return false;
  const std::size_t end = end_of_tag(text, 0);
  const std::size_t next = end == kNowhere ? end
                                           : text.find_first_not_of(
                                                 " \t\n\x1E"
                                                 "0123456789:",
                                                 end + 1);
  return next != kNowhere && text[next] == '<';
}

struct Extent {
  std::size_t length = 0;                   ///< Up to the end of the last whole tag.
  std::size_t scanned = 0;                  ///< No document starts before this.
  bool has_devices = false;                 ///< Prose and other programs use the names of the roots too.
  std::vector<std::string_view> open = {};  ///< The elements that are still open there.
};

/// pugixml has no limit on depth, and does not say where a document ends in other text. `text` starts with the root.
Result<Extent> measure(std::string_view text, Source source) {
  Extent extent;
  for (std::size_t at = 0; at < text.size(); at = text.find('<', extent.scanned)) {
    if (text.substr(at).starts_with("<!--")) {
      extent.scanned = std::min(text.find("-->", at), text.size());
      continue;
    }
    const bool closes = text.substr(at).starts_with("</");
    const std::string_view name = tag_name(text.substr(at + (closes ? 2 : 1)));
    const std::size_t end = end_of_tag(text, at);
    const bool is_foreign = closes ? std::ranges::count(extent.open, name) == 0 : at > 0 && is_root(name);
    const bool skips_to_end = closes && is_root(name) && extent.open.size() > 1 && has_dots(text.substr(0, at));
    if (end == kNowhere || is_foreign || skips_to_end) break;
    extent.length = extent.scanned = end + 1;
    extent.has_devices = extent.has_devices || name == "cpu" || name == "object";
    if (closes) {
      extent.open.pop_back();
      if (is_root(name)) extent.open.clear();  // If others were still open, pugixml says which.
    } else if (!name.starts_with('?') && !name.starts_with('!')) {
      if (extent.open.size() == kMaxXmlDepth) {
        source.line += lines_in(text.substr(0, at));
        return bad_input(source, "the XML is nested more than {} deep", kMaxXmlDepth);
      }
      if (text[end - 1] != '/') extent.open.push_back(name);
    }
    if (extent.open.empty()) break;
  }
  return extent;
}

Status read_document(const Source& source, std::string_view text, const Extent& extent, Merger& merger) {
  std::string whole(text);
  for (auto name = extent.open.rbegin(); name != extent.open.rend(); ++name) whole += fmt::format("</{}>", *name);
  pugi::xml_document parsed;
  const pugi::xml_parse_result result =
      parsed.load_buffer_inplace(whole.data(), whole.size(), pugi::parse_default, pugi::encoding_utf8);
  if (!result) {
    return bad_input({source.file, source.line + lines_in(text.substr(0, result.offset))}, "the XML is malformed: {}",
                     result.description());
  }
  const pugi::xml_node elision = parsed.find_node(is_elision);
  const XmlDocument document = {source, text, parsed.document_element(), !extent.open.empty() || !elision.empty()};
  RW_ASSIGN(Reading reading, text.starts_with("<system") ? read_nccl_xml(document) : read_hwloc_xml(document));
  if (!elision.empty())
    reading.gaps.push_back(fmt::format("the XML leaves something out after line {}", document.place_of(elision).line));
  if (!extent.open.empty()) {
    reading.gaps.push_back(fmt::format("the XML breaks off after line {}", source.line + lines_in(text)));
  }
  return merger.add(reading);
}

}  // namespace

bool is_elision(pugi::xml_node node) { return node.type() == pugi::node_pcdata && has_dots(node.value()); }

Source XmlDocument::place_of(pugi::xml_node node) const {
  return {source.file, source.line + lines_in(text.substr(0, std::max<std::ptrdiff_t>(node.offset_debug(), 0)))};
}

Status find_xml(const std::string& file, std::string_view text, Merger& merger) {
  Source source = {file, 1};
  const auto skip = [&](std::size_t count) {
    source.line += lines_in(text.substr(0, count));
    text.remove_prefix(std::min(count, text.size()));
  };
  for (skip(text.find('<')); !text.empty(); skip(text.find('<'))) {
    if (!starts_document(text)) {
      skip(1);
      continue;
    }
    RW_ASSIGN(const Extent extent, measure(text, source));
    if (extent.has_devices) RW_TRY(read_document(source, text.substr(0, extent.length), extent, merger));
    skip(std::max<std::size_t>(extent.scanned, 1));
  }
  return {};
}

}  // namespace rw::tool::paste
