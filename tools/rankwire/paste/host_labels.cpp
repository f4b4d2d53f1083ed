#include "rankwire/paste/host_labels.hpp"

#include <algorithm>
#include <map>

#include "rankwire/paste/tables.hpp"

namespace rw::tool::paste {
namespace {

constexpr std::size_t kMaxLabel = 256;

std::string_view take_raw_line(std::string_view& text) {
  const auto end = std::ranges::find_if(text, [](char c) { return c == '\n' || c == files::kEscapedLineEnd; });
  const std::string_view line = text.substr(0, end - text.begin() + 1);
  text.remove_prefix(line.size());
  return line;
}

/// Takes "node1:", "web-1  |" or "[pod/web-1/main]" off the line, and gives the name. Empty if it starts otherwise.
std::string_view take_name(std::string_view& line) {
  const std::string_view rest = line.substr(std::min(line.find_first_not_of(" \t"), line.size()));
  const std::string_view word = rest.substr(0, rest.find_first_of(" \t\n\x1E"));
  if (word.size() < 2 || word.size() > kMaxLabel) return {};
  const std::size_t next = rest.find_first_not_of(' ', word.size());
  std::string_view name = word;
  std::size_t length = word.size();
  if (word.starts_with("[pod/") && word.ends_with(']')) {
    name = word.substr(1, word.size() - 2);
  } else if (word.ends_with(':') && !word.starts_with('[')) {
    name.remove_suffix(1);
  } else if (next != std::string_view::npos && rest[next] == '|' && files::is_device_name(word)) {
    length = next + 1;
  } else {
    return {};
  }
  if (parse_number<int>(name)) return {};
  line = rest.substr(length);
  return name;
}

/// A line from within a table, before which no prose stands. Keys and titles look like names, but lead no such line.
bool is_inside_table(files::Words words) {
  if (words.size() < 2) return false;
  const std::string_view first = words[0];
  return (first == "GPU0" && (words[1] == "X" || words[1] == "0")) || first == "<cpu" || first == "<object" ||
         first == "hca_id:" || first == "GPU[0]" || (first == "Link" && words[1] == "0:") ||
         (first == "CA" && words[1] == "type:") || (first == "phys" && words[1] == "state:") ||
         (is_bus_id(first) && words[1] == "SELF") || (words.size() > 3 && words[3] == "==>") ||
         (words.size() > 3 && words[1] == "1" && words[2] == "0" && words[3].starts_with("fe80:"));
}

}  // namespace

std::string number_hosts(std::string_view text, std::vector<std::string>& hosts) {
  std::map<std::string, int, std::less<>> labels;
  for (const std::string& host : hosts) labels.emplace(host, kFirstHostLabel + labels.size());
  files::Line parsed;
  for (std::string_view rest = text; !rest.empty() && hosts.size() < kMaxHosts;) {
    std::string_view line = take_raw_line(rest);
    const std::string_view name = take_name(line);
    if (name.empty() || labels.contains(name) || !files::take_line(line, parsed) || !is_inside_table(parsed.words))
      continue;
    labels.emplace(name, kFirstHostLabel + labels.size());
    hosts.emplace_back(name);
  }
  if (labels.empty()) return std::string(text);
  std::string numbered;
  while (!text.empty()) {
    const std::string_view whole = take_raw_line(text);
    std::string_view line = whole;
    const auto label = labels.find(take_name(line));
    if (label != labels.end()) numbered += fmt::format("{}: ", label->second);
    numbered += label != labels.end() ? line : whole;
  }
  return numbered;
}

}  // namespace rw::tool::paste
