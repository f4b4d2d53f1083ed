#include "topology/system/kernel_log.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "util/fd.hpp"
#include "util/text.hpp"

namespace rw::topology::system {
namespace {

/// Each read gives one record. A kernel that logs without pause must not keep us here.
Result<std::string> read_records(const SystemRoot& root) {
  constexpr std::size_t kMaxBytes = std::size_t{64} << 20;
  const Fd log(::open(root.locate("/dev/kmsg").c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (!log) return system_error("read /dev/kmsg");
  std::string records;
  for (char record[8192]; records.size() < kMaxBytes;) {
    const ssize_t bytes = ::read(log.get(), record, sizeof record);
    if (bytes > 0) {
      records.append(record, bytes);
    } else if (bytes == 0 || errno == EAGAIN) {
      break;
    } else if (errno != EPIPE && errno != EINTR) {  // EPIPE: the oldest records were overwritten meanwhile.
      return system_error("read /dev/kmsg");
    }
  }
  if (records.empty()) return make_error(RW_ERROR_UNAVAILABLE, "/dev/kmsg is empty, as a sandbox shows it");
  return records;
}

/// The log is stamped by the scheduler's clock, which no time daemon steers, so it can fall hours behind the monotonic
/// one. A task's last start is on that clock, less at most the time that interrupts and a hypervisor have taken.
std::optional<double> latest_log_time(const SystemRoot& root) {
  const std::string line = value_after(root.text("/proc/self/sched"), "se.exec_start");
  const std::optional<std::uint64_t> started_ms = leading_number(trim(line.substr(line.find(':') + 1)));
  if (!started_ms) return std::nullopt;
  const std::string times = root.text("/proc/stat");
  std::uint64_t most_ticks = 0;
  for (const std::string_view row : split(times, '\n')) {  // cpu0 user nice system idle iowait irq softirq steal
    if (!row.starts_with("cpu") || row.starts_with("cpu ")) continue;
    const std::vector<std::string_view> columns = split(row, ' ');
    std::uint64_t ticks = 0;
    for (std::size_t i = 6; i <= 8 && i < columns.size(); ++i) ticks += leading_number(columns[i]).value_or(0);
    most_ticks = std::max(most_ticks, ticks);
  }
  if (times.empty() || *started_ms == 0) return std::nullopt;  // A sandbox's stand-in.
  return static_cast<double>(*started_ms) / 1e3 +
         static_cast<double>(most_ticks) / static_cast<double>(::sysconf(_SC_CLK_TCK));
}

/// A message of several lines is one record, with its line ends escaped.
std::string on_one_line(std::string_view text) {
  constexpr std::string_view kLineEnd = "\\x0a";
  std::string line;
  for (std::size_t at = 0; (at = text.find(kLineEnd)) != std::string_view::npos;) {
    line.append(text.substr(0, at)) += ' ';
    text.remove_prefix(at + kLineEnd.size());
  }
  return line.append(text);
}

}  // namespace

Result<std::vector<KernelMessage>> read_kernel_log(const SystemRoot& root, double now_seconds) {
  constexpr std::uint64_t kFirstUserPriority = 8;  // Programs can write to the log too.
  RW_ASSIGN(const std::string records, read_records(root));
  now_seconds = std::min(now_seconds, latest_log_time(root).value_or(now_seconds));
  std::vector<KernelMessage> messages;
  double least_age = 0;
  for (const std::string_view record : split(records, '\n')) {  // "priority,number,microseconds,flags;text"
    const std::size_t text = record.find(';');
    const std::vector<std::string_view> header = split(record.substr(0, text), ',');
    if (text == std::string_view::npos || header.size() < 3) continue;
    const auto microseconds = leading_number(header[2]);
    if (!microseconds) continue;
    const double age = now_seconds - static_cast<double>(*microseconds) / 1e6;
    least_age = std::min(least_age, age);
    if (leading_number(header[0]).value_or(kFirstUserPriority) < kFirstUserPriority)
      messages.push_back({age, on_one_line(record.substr(text + 1))});
  }
  // Where the log's clock is ahead, its newest record shows by how much, at least.
  for (KernelMessage& message : messages) message.age_seconds -= least_age;
  return messages;
}

}  // namespace rw::topology::system
