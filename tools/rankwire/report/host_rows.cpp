#include "rankwire/report/host_rows.hpp"

#include <set>

#include "rankwire/model/rules.hpp"
#include "rankwire/model/units.hpp"
#include "util/text.hpp"

namespace rw::tool::report {
namespace {

/// Each number, with its digits as they were written.
using Numbers = std::set<std::pair<unsigned, std::string>>;

std::string show_numbers(const Numbers& numbers) {
  std::vector<std::string> ranges;
  for (auto first = numbers.begin(); first != numbers.end();) {
    auto last = first;
    const auto is_next = [&](auto next) {
      return next != numbers.end() && next->second == fmt::format("{:0{}}", last->first + 1, first->second.size());
    };
    while (is_next(std::next(last))) ++last;
    ranges.push_back(first == last ? first->second : first->second + "-" + last->second);
    first = std::next(last);
  }
  return numbers.size() == 1 ? ranges.front() : "[" + listed(ranges, ",") + "]";
}

}  // namespace

std::string show_hosts(const std::vector<std::string>& hosts) {
  constexpr const char* kDigits = "0123456789";
  std::map<std::pair<std::string, std::string>, Numbers> families;
  std::set<std::string> names;
  for (const std::string& host : hosts) {
    const std::size_t end = host.find_last_of(kDigits, host.find('.')) + 1;
    const std::size_t start = end == 0 ? 0 : host.find_last_not_of(kDigits, end - 1) + 1;
    const std::string digits = host.substr(start, end - start);
    if (const auto number = parse_number<unsigned>(digits); number && shell_word(host) == host) {
      families[{host.substr(0, start), host.substr(end)}].emplace(*number, digits);
    } else {
      names.insert(shell_word(host));
    }
  }
  for (const auto& [ends, numbers] : families) names.insert(ends.first + show_numbers(numbers) + ends.second);
  return listed(names, ",");
}

void HostRows::add(const std::string& host, Table::Row row) {
  const auto [place, is_new] = places_.try_emplace(std::move(row), hosts_.size());
  if (is_new) hosts_.emplace_back();
  hosts_[place->second].push_back(host);
}

Table HostRows::table(const char* hosts, Table::Row columns) const {
  columns.insert(columns.begin(), hosts);
  Table table = {std::move(columns), std::vector<Table::Row>(hosts_.size())};
  for (const auto& [row, place] : places_) {
    table.rows[place] = row;
    table.rows[place].insert(table.rows[place].begin(), show_hosts(hosts_[place]));
  }
  return table;
}

}  // namespace rw::tool::report
