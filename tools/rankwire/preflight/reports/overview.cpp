// What an operator reads first. The HTML page and each PDF open with it.

#include <map>

#include "rankwire/model/node_choice.hpp"
#include "rankwire/model/units.hpp"
#include "rankwire/preflight/figures/figures.hpp"
#include "rankwire/preflight/reports/reports.hpp"
#include "rankwire/report/host_rows.hpp"

namespace rw::tool::preflight::reports {
namespace {

using report::Callout, report::Figure, report::Tone;

/// More would push the pictures out of sight.
constexpr std::size_t kMaxLeadingFaults = 6;

/// Each host is in one. A host that never came is known only from a finding.
struct NodeAdvice {
  std::vector<std::string> left_out;
  std::vector<std::string> warned;
  std::vector<std::string> sound;
  std::vector<std::string> kept_ends;  ///< Those of the last two that have a failed link to a host that is left out.
};

NodeAdvice advise(const Diagnosis& diagnosis) {
  const std::set<std::string> left_out = hosts_to_leave_out(diagnosis);
  std::set<std::string> warned;
  std::set<std::string> named;
  for (const Finding& finding : diagnosis.findings) {
    if (finding.level != Level::kInfo)
      (finding.level == Level::kWarn ? warned : named).insert(finding.hosts.begin(), finding.hosts.end());
  }
  NodeAdvice advice = {{left_out.begin(), left_out.end()}, {}, {}, {}};
  for (const Node& node : diagnosis.nodes) {
    const std::string& host = node.host.name;
    if (left_out.contains(host)) continue;
    (warned.contains(host) ? advice.warned : advice.sound).push_back(host);
    if (named.contains(host)) advice.kept_ends.push_back(host);
  }
  return advice;
}

std::string headline(const Diagnosis& diagnosis, const NodeAdvice& advice) {
  const std::string all = count_of(advice.left_out.size() + advice.warned.size() + advice.sound.size(), "node");
  if (diagnosis.start_failure) return "the ranks never met, so no link was tested";
  if (!clears_nodes(diagnosis)) return "the run failed or did not finish, so it clears no node";
  if (!advice.left_out.empty()) return fmt::format("leave out {} of {}", advice.left_out.size(), all);
  if (!advice.warned.empty())
    return fmt::format("no node failed, and {} of {} drew a warning", advice.warned.size(), all);
  return fmt::format("{} passed{}", all,
                     worst_level(diagnosis.findings) == Level::kWarn ? ", with a warning for the job" : "");
}

Callout verdict(const Diagnosis& diagnosis, const std::string& name) {
  const NodeAdvice advice = advise(diagnosis);
  const Level level = worst_level(diagnosis.findings);
  Callout callout = {level == Level::kInfo ? Tone::kGood : report::tone_of(level),
                     fmt::format("{}: {}", status_name(level), headline(diagnosis, advice)),
                     {},
                     true};
  const auto add = [&](const char* words, const std::vector<std::string>& hosts) {
    if (!hosts.empty())
      callout.lines.push_back(fmt::format("{} ({}): {}", words, hosts.size(), report::show_hosts(hosts)));
  };
  const bool clears = clears_nodes(diagnosis);
  add("Do not use", advice.left_out);
  add(clears ? "Use with care" : "Not cleared, and warned of", advice.warned);
  add(clears ? "Use" : "Not cleared", advice.sound);
  if (!advice.kept_ends.empty()) {
    callout.lines.push_back(fmt::format("One end of a faulty link is enough to avoid it, so {} can stay.",
                                        report::show_hosts(advice.kept_ends)));
  }
  callout.lines.push_back(fmt::format("Rankwire preflight · {} · {} · {}", name, count_of(diagnosis.world_size, "rank"),
                                      diagnosis.generated));
  return callout;
}

Callout card(const Finding& finding) {
  Callout callout = {report::tone_of(finding.level),
                     fmt::format("{} {}{}{}", finding.level == Level::kInfo ? "INFO" : status_name(finding.level),
                                 finding.code, finding.hosts.empty() ? "" : " on ", name_hosts(finding.hosts)),
                     {finding.message}};
  if (!finding.remedy.empty()) callout.lines.push_back("Remedy: " + finding.remedy);
  return callout;
}

void add_pictures(Document& document, const Diagnosis& diagnosis) {
  const figures::MeasuredLinks links = figures::measured_links(diagnosis);
  if (!links.source.empty()) {
    document.insert(
        document.end(),
        {Heading{1, "Node to node"},
         Paragraph{fmt::format("Each cell is the worst link between two nodes in {}, in GB/s.", links.source)},
         Figure{"", figures::draw_heat_map(diagnosis, links.rails), true}});
  }
  std::vector<report::Drawing> parts;
  if (diagnosis.plan) parts = figures::draw_cables(*diagnosis.plan, links.rails);
  if (parts.empty()) return;
  document.insert(document.end(),
                  {Heading{1, "Cable map"}, Paragraph{"Worked out from the ports' addresses; speeds are nominal."}});
  for (report::Drawing& part : parts) document.emplace_back(Figure{"", std::move(part), true});
}

/// What did not run, of which the verdict says nothing.
void add_gaps(Document& document, const Diagnosis& diagnosis) {
  std::map<std::string, std::vector<std::string_view>> skipped;
  for (const TestRun& run : diagnosis.tests) {
    if (run.outcome == Outcome::kSkipped) skipped[run.reason].push_back(run.test->token);
  }
  if (diagnosis.tests.empty()) {
    document.emplace_back(Paragraph{"This run only inspected the nodes. It measured nothing."});
  } else if (diagnosis.nodes.size() > 1 && figures::measured_links(diagnosis).source.empty()) {
    document.emplace_back(Paragraph{"No link was timed on its own: that takes the test link-scan or inter-p2p."});
  }
  for (const auto& [reason, tokens] : skipped)
    document.emplace_back(Paragraph{fmt::format("Skipped {}: {}.", listed(tokens), reason)});
  add_notes(document, diagnosis.notes);
}

}  // namespace

Document overview_report(const Diagnosis& diagnosis, const std::string& name) {
  std::vector<Finding> findings = diagnosis.findings;
  std::ranges::stable_sort(findings, std::greater(), &Finding::level);
  const auto notes = std::ranges::find(findings, Level::kInfo, &Finding::level);
  const auto more = findings.begin() + std::min<std::size_t>(notes - findings.begin(), kMaxLeadingFaults);

  Document document = {verdict(diagnosis, name)};
  std::transform(findings.begin(), more, std::back_inserter(document), card);
  if (more != notes)
    document.emplace_back(
        Paragraph{fmt::format("The pictures are followed by {}.", count_of(notes - more, "more fault"))});
  add_pictures(document, diagnosis);
  if (more != notes) document.emplace_back(Heading{1, "More faults"});
  std::transform(more, notes, std::back_inserter(document), card);

  Document remarks;
  std::transform(notes, findings.end(), std::back_inserter(remarks), card);
  add_gaps(remarks, diagnosis);
  if (!remarks.empty()) document.emplace_back(Heading{1, "Notes"});
  append(document, std::move(remarks));
  return document;
}

}  // namespace rw::tool::preflight::reports
