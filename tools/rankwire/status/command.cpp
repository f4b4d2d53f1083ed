#include "rankwire/status/command.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <thread>

#include "observer/client.hpp"
#include "rankwire/files/whole_file.hpp"
#include "rankwire/launch/console.hpp"
#include "rankwire/report/json_parts.hpp"
#include "rankwire/status/report.hpp"

namespace rw::tool::status {
namespace {

constexpr Duration kRefresh = std::chrono::seconds(1);

/// Draws over the last view, with as many lines as fit. The findings come first, so they are what stays.
std::string in_place(std::string_view text) {
  winsize window{};
  ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
  const std::size_t columns = window.ws_col != 0 ? window.ws_col : SIZE_MAX;
  std::size_t rows_left = window.ws_row != 0 ? window.ws_row - 1 : SIZE_MAX;
  std::string view = "\x1b[H";
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    const std::size_t rows = 1 + files::width_of(line) / columns;
    if (rows > rows_left) break;
    rows_left -= rows;
    view += fmt::format("{}\x1b[K\n", line);
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return view + "\x1b[J";
}

int report_once(const StatusCommand& command, const launch::Console& console) {
  std::vector<JobStatus> jobs;
  std::vector<Status> troubles;
  for (const Result<observer::Survey>& survey : observer::survey_jobs())
    survey.ok() ? void(jobs.push_back(status_of(*survey))) : troubles.push_back(survey.status());

  if (command.exports.json) {
    launch::write_now(stdout, report::json_text(status_json(jobs), command.watch ? -1 : 2));
  } else if (!jobs.empty() || troubles.empty()) {
    const std::string text = status_text(jobs);
    launch::write_now(stdout, !command.watch ? text : ::isatty(STDOUT_FILENO) != 0 ? in_place(text) : text + '\n');
  }
  if (const std::optional<std::string>& path = command.exports.prometheus) {
    if (Status written = files::write_whole_file(*path, status_metrics(jobs)); !written.ok())
      troubles.push_back(written);
  }
  for (const Status& trouble : troubles) console.complain("ERROR: " + trouble.message());
  const bool all_run = std::ranges::count(jobs, JobState::kRunning, &JobStatus::state) == std::ssize(jobs);
  return !troubles.empty() ? launch::kExitCouldNotRun : all_run ? launch::kExitPassed : launch::kExitFailed;
}

}  // namespace

int execute(const StatusCommand& command) {
  const launch::Console console{"status"};
  if (const Status ready = command.exports.prepare({}); !ready.ok())
    return console.fail(ready, launch::kExitCouldNotRun);
  for (;;) {
    const Deadline next = Deadline::after(kRefresh);
    const int exit_status = report_once(command, console);
    if (!command.watch || launch::output_error != 0) return exit_status;
    std::this_thread::sleep_for(next.left());
  }
}

}  // namespace rw::tool::status
