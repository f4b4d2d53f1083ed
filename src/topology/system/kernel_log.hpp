#pragma once

#include <string>
#include <vector>

#include "topology/system/system_root.hpp"
#include "util/status.hpp"

namespace rw::topology::system {

struct KernelMessage {
  double age_seconds = 0;
  std::string text;
};

/// The kernel's own messages, oldest first, from /dev/kmsg. Many systems let only root read it. `now_seconds` is on the
/// monotonic clock.
Result<std::vector<KernelMessage>> read_kernel_log(const SystemRoot& root, double now_seconds);

}  // namespace rw::topology::system
