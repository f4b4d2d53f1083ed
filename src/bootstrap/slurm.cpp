#include "bootstrap/slurm.hpp"

#include <fmt/format.h>

#include "util/text.hpp"

namespace rw::bootstrap {
namespace {

constexpr std::size_t kMaxHosts = 1'000'000;

/// Each of `stems`, followed by each number of a list such as "07-09,12". Nothing is left if the list is malformed.
std::vector<std::string> with_numbers(const std::vector<std::string>& stems, std::string_view ranges) {
  std::vector<std::string> names;
  for (const std::string& stem : stems) {
    for (const std::string_view range : split(ranges, ',')) {
      const std::string_view padded = range.substr(0, range.find('-'));
      const auto first = parse_number<unsigned>(padded);
      const auto last = padded == range ? first : parse_number<unsigned>(range.substr(padded.size() + 1));
      if (!first || !last || *last < *first || names.size() + (*last - *first) >= kMaxHosts) return {};
      for (std::size_t n = *first; n <= *last; ++n) names.push_back(fmt::format("{}{:0{}}", stem, n, padded.size()));
    }
  }
  return names;
}

/// What follows the name of one of `hosts` in `address`, such as a domain or "-ib". Empty if it names none of them.
std::optional<std::string> suffix_in(std::string_view address, const std::vector<std::string>& hosts) {
  for (const std::string_view host : hosts) {
    const std::string_view name = host.substr(0, host.find('.'));
    if (!address.starts_with(name)) continue;
    const std::string_view suffix = address.substr(name.size());
    if (suffix.empty() || suffix.front() == '.' || suffix.front() == '-') return std::string(suffix);
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::vector<std::string>> slurm_hosts(std::string_view list) {
  std::vector<std::string> hosts;
  for (std::vector<std::string> names = {""};;) {
    const std::size_t special = std::min(list.find_first_of("[],"), list.size());
    for (std::string& name : names) name += list.substr(0, special);
    list.remove_prefix(special);
    if (list.empty() || list.front() == ',') {
      if (names.empty() || names.front().empty() || hosts.size() + names.size() > kMaxHosts) return std::nullopt;
      hosts.insert(hosts.end(), names.begin(), names.end());
      if (list.empty()) return hosts;
      names = {""};
      list.remove_prefix(1);
      continue;
    }
    const std::size_t end = list.find(']');
    if (list.front() != '[' || end == std::string_view::npos) return std::nullopt;
    names = with_numbers(names, list.substr(1, end - 1));
    list.remove_prefix(end + 1);
  }
}

std::string slurm_master(const std::string& inherited, std::string_view step_list, std::string_view job_list) {
  const std::optional<std::vector<std::string>> step = slurm_hosts(step_list);
  if (!step) return inherited;
  if (inherited.empty()) return step->front();
  if (suffix_in(inherited, *step)) return inherited;
  const std::optional<std::string> suffix =
      suffix_in(inherited, slurm_hosts(job_list).value_or(std::vector<std::string>()));
  if (!suffix) return inherited;
  return suffix->empty() ? step->front() : step->front().substr(0, step->front().find('.')) + *suffix;
}

std::optional<int> slurm_tasks_on_node(std::string_view list, int node) {
  for (const std::string_view run : split(list, ',')) {
    const std::size_t repeat = run.find("(x");
    const auto nodes = repeat == std::string_view::npos ? 1
                       : run.ends_with(')')
                           ? parse_number<int>(run.substr(repeat + 2, run.size() - repeat - 3)).value_or(0)
                           : 0;
    if (nodes < 1 || node < 0) return std::nullopt;
    if (node < nodes) return parse_number<int>(run.substr(0, repeat));
    node -= nodes;
  }
  return std::nullopt;
}

}  // namespace rw::bootstrap
