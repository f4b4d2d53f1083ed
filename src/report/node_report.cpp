#include "report/node_report.hpp"

#include <filesystem>

#include "diagnose/judge.hpp"
#include "report/files.hpp"
#include "report/reports.hpp"

namespace rw {

Status write_node_report(const Diagnosis& diagnosis, const std::string& stem) {
  const std::filesystem::path directory = std::filesystem::path(stem).replace_filename("nodes");
  std::error_code error;
  std::filesystem::create_directories(directory, error);
  if (error) return system_error("create " + directory.string(), error.value());

  std::string name =
      fmt::format("{}-{}.md", std::filesystem::path(stem).filename().string(), diagnosis.nodes.front().host.name);
  std::ranges::replace(name, '/', '_');
  Diagnosis own = diagnosis;
  if (own.sections.empty()) {
    own.sections = {Section::kHost, Section::kGpu, Section::kNetwork};
    judge(own);
  }
  own.notes.emplace_back("this is what one node saw, before it met the others.");
  return write_whole_file(directory / name, render_markdown(info_report(own)));
}

}  // namespace rw
