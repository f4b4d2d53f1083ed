#include "rankwire/preflight/reports/node_report.hpp"

#include <filesystem>

#include "rankwire/files/whole_file.hpp"
#include "rankwire/preflight/analysis/verdict.hpp"
#include "rankwire/preflight/reports/reports.hpp"
#include "util/random.hpp"

namespace rw::tool::preflight::reports {

std::string node_report_file(const std::string& stem, const std::string& host) {
  std::string name = fmt::format("{}-{}.md", std::filesystem::path(stem).filename().string(), host);
  std::ranges::replace(name, '/', '_');
  return std::filesystem::path(stem).replace_filename("nodes") / name;
}

Status write_node_report(const Diagnosis& diagnosis, const std::string& stem, bool may_replace) {
  std::string file = node_report_file(stem, diagnosis.nodes.front().host.name);
  const std::filesystem::path directory = std::filesystem::path(file).parent_path();
  std::error_code error;
  std::filesystem::create_directories(directory, error);
  if (error) return system_error("create " + directory.string(), error.value());

  const files::NameClaim claim(file, {file});
  if (!may_replace && !claim.is_granted()) {
    file = node_report_file(stem + "-" + random_name().substr(0, files::kNameTagDigits),
                            diagnosis.nodes.front().host.name);
  }
  Diagnosis own = diagnosis;
  if (own.sections.empty()) {
    own.sections = {Section::kHost, Section::kGpu, Section::kNetwork};
    analysis::judge(own);
  }
  own.notes.emplace_back("this is what one node saw, before it met the others.");
  return files::write_whole_file(file, report::render_markdown(info_report(own)));
}

}  // namespace rw::tool::preflight::reports
