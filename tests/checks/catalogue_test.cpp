#include <gmock/gmock.h>

#include <fstream>
#include <set>

#include "rankwire/checks/checks.hpp"
#include "rankwire/smoke/report.hpp"
#include "util/text.hpp"

namespace rw {
namespace {

using testing::ElementsAre;

TEST(Catalogue, IsWhatTheManualLists) {
  std::set<std::string> catalogued;
  std::set<std::string_view> codes;
  for (const tool::FindingSpec& spec : tool::kCatalogue) {
    EXPECT_TRUE(codes.insert(spec.code).second) << spec.code;
    catalogued.insert(fmt::format("{} {}", spec.code, tool::name_of(spec.level)));
  }
  std::set<std::string> documented;
  std::ifstream page(FINDINGS_PAGE);
  std::string heading;
  for (std::string line; std::getline(page, line);) {
    const std::vector<std::string_view> cells = split(line, '|');
    if (!line.starts_with('|')) {
      heading.clear();
    } else if (heading.empty()) {
      heading = line;
    } else if (heading == "| Code | Level | Meaning |" && !line.starts_with("|-")) {
      // The usual level comes first in its cell.
      const std::string_view level = cells.at(1).substr(cells[1].find_first_not_of(' '), 4);
      for (const std::string_view word : split(cells[0], '`')) {
        if (word.find_first_not_of(", ") != std::string::npos) documented.insert(fmt::format("{} {}", word, level));
      }
    } else if (heading == "| Fault | Codes |" && !line.starts_with("|-")) {
      for (const std::string_view word : split(cells.at(1), '`')) {
        EXPECT_TRUE(word.find_first_of(" ,") != std::string::npos || codes.contains(word)) << word;
      }
    }
  }
  EXPECT_THAT(documented, testing::ContainerEq(catalogued));
}

TEST(Catalogue, APolicyRaisesAFindingAndItsOwnCheck) {
  tool::checks::Inspection inspection = {{{tool::Requirement::kRdma}}};
  inspection.record("a", tool::Section::kNetwork,
                    {{"other", tool::CheckResult::found(tool::Code::kFarNic, "same words", "")},
                     {"needed", tool::CheckResult::found(tool::Code::kRdmaDown, "same words", "")},
                     {"unused", {tool::Outcome::kWarned, "same words", tool::Code::kRdmaPortDown}}});
  const auto outcome = [](tool::Outcome expected) { return testing::Field(&tool::Check::outcome, expected); };
  const auto level = [](tool::Level expected) { return testing::Field(&tool::Finding::level, expected); };
  EXPECT_THAT(inspection.checks, ElementsAre(outcome(tool::Outcome::kWarned), outcome(tool::Outcome::kFailed),
                                             outcome(tool::Outcome::kWarned)));
  EXPECT_THAT(inspection.findings,
              ElementsAre(level(tool::Level::kWarn), level(tool::Level::kFail), level(tool::Level::kWarn)));
}

TEST(Catalogue, AStoredResultMayHaveACodeThatItLacks) {
  tool::smoke::NodeResult node = {"a", "run", 0};
  node.findings = {{"from-a-later-version", tool::Level::kFail, {"a"}, "it broke", ""}};
  const auto read = tool::smoke::parse_node_json(tool::smoke::node_json_report(node));
  ASSERT_TRUE(read.ok());
  EXPECT_THAT(read->fail_reasons(), ElementsAre("node: it broke (from-a-later-version)"));
}

}  // namespace
}  // namespace rw
