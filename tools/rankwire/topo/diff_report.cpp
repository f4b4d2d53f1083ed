#include "rankwire/topo/diff_report.hpp"

#include "rankwire/model/units.hpp"
#include "rankwire/report/json_parts.hpp"

namespace rw::tool::topo {

report::Document diff_report(const std::string& first, const std::string& second,
                             const std::vector<snapshot::Difference>& differences) {
  if (differences.empty()) return {report::Paragraph{fmt::format("No differences between {} and {}.", first, second)}};
  const auto show = [](const std::string& value) { return value.empty() ? "unknown" : value; };
  report::Table table = {{"of", "fact", first, second}};
  for (const snapshot::Difference& each : differences)
    table.rows.push_back({each.subject, each.fact, show(each.first), show(each.second)});
  return {report::Heading{1, count_of(differences.size(), "difference")}, std::move(table)};
}

std::string diff_json_report(const std::vector<snapshot::Difference>& differences) {
  const auto difference_json = [](const snapshot::Difference& difference) -> report::Json {
    const auto value = [](const std::string& text) { return text.empty() ? report::Json() : report::Json(text); };
    return {{"subject", difference.subject},
            {"fact", difference.fact},
            {"first", value(difference.first)},
            {"second", value(difference.second)}};
  };
  return report::json_text({{"schema", 1}, {"differences", report::each(differences, difference_json)}});
}

}  // namespace rw::tool::topo
