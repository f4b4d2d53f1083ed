#include "rankwire/topo/diff_report.hpp"

#include "rankwire/model/units.hpp"
#include "rankwire/report/json_parts.hpp"

namespace rw {

Document diff_report(const std::string& first, const std::string& second, const std::vector<Difference>& differences) {
  if (differences.empty()) return {Paragraph{fmt::format("No differences between {} and {}.", first, second)}};
  const auto show = [](const std::string& value) { return value.empty() ? "unknown" : value; };
  Table table = {{"of", "fact", first, second}};
  for (const Difference& each : differences)
    table.rows.push_back({each.subject, each.fact, show(each.first), show(each.second)});
  return {Heading{1, count_of(differences.size(), "difference")}, std::move(table)};
}

std::string diff_json_report(const std::vector<Difference>& differences) {
  const auto difference_json = [](const Difference& difference) -> Json {
    const auto value = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
    return {{"subject", difference.subject},
            {"fact", difference.fact},
            {"first", value(difference.first)},
            {"second", value(difference.second)}};
  };
  return json_text({{"schema", 1}, {"differences", each(differences, difference_json)}});
}

}  // namespace rw
