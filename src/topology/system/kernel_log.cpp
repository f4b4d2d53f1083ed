#include "topology/system/kernel_log.hpp"

#include <fcntl.h>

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

}  // namespace

Result<std::vector<KernelMessage>> read_kernel_log(const SystemRoot& root, double now_seconds) {
  constexpr std::uint64_t kFirstUserPriority = 8;  // Programs can write to the log too.
  RW_ASSIGN(const std::string records, read_records(root));
  std::vector<KernelMessage> messages;
  for (const std::string_view record : split(records, '\n')) {  // "priority,number,microseconds,flags;text"
    const std::size_t text = record.find(';');
    const std::vector<std::string_view> header = split(record.substr(0, text), ',');
    if (text == std::string_view::npos || header.size() < 3) continue;
    const auto microseconds = leading_number(header[2]);
    if (!microseconds || leading_number(header[0]).value_or(kFirstUserPriority) >= kFirstUserPriority) continue;
    messages.push_back(
        {std::max(now_seconds - static_cast<double>(*microseconds) / 1e6, 0.0), std::string(record.substr(text + 1))});
  }
  return messages;
}

}  // namespace rw::topology::system
