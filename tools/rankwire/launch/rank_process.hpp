#pragma once

#include <sys/types.h>

#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "rankwire/model/nodes.hpp"
#include "util/fd.hpp"
#include "util/status.hpp"

namespace rw::tool::launch {

struct RankEnding {
  int exit_status = 0;
  int signal = 0;  ///< The one that killed it; 0 if it exited.

  bool failed() const { return exit_status != 0 || signal != 0; }
};

/// Owns one rank: a process, and the process group that holds whatever it starts. The group is killed when this is
/// destroyed, and by the kernel if the launcher itself is killed.
class RankProcess {
 public:
  struct Setup {
    std::vector<std::string> command;
    std::vector<Variable> variables;  ///< Set on top of the launcher's environment.
    bool reads_input = false;         ///< Else its standard input is empty.
    sigset_t signal_mask;
  };

  /// The calling process must have no other thread.
  static Result<RankProcess> start(const Setup& setup);

  RankProcess(RankProcess&& other) noexcept;
  ~RankProcess();

  pid_t pid() const { return pid_; }

  /// To the whole group.
  void send(int signal) const;

  /// Empty while it lives. It stays a zombie until this is destroyed, so its id cannot pass to a stranger.
  std::optional<RankEnding> ending() const;

  bool is_stopped() const;

 private:
  RankProcess(pid_t pid, Fd lifeline) : pid_(pid), lifeline_(std::move(lifeline)) {}
  std::optional<siginfo_t> peek(int event) const;

  pid_t pid_;
  Fd lifeline_;
};

}  // namespace rw::tool::launch
