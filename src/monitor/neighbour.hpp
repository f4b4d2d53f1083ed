// Another rank, as a monitor reaches it. Between hosts there is a path over the management network, and one along the
// route of the data, so that the loss of either loses nothing. A message goes on both, and may be heard twice.
#pragma once

#include <algorithm>
#include <vector>

#include "monitor/control_path.hpp"

namespace rw::monitor {

class Neighbour {
 public:
  void add(ControlPath path) { paths_.push_back(std::move(path)); }
  std::span<ControlPath> paths() { return paths_; }

  void send(std::string_view message) {
    for (ControlPath& path : paths_) path.send(message);
  }

  /// For bulk, which goes only once.
  ControlPath& best_path() {
    auto best = std::ranges::find_if(paths_, &ControlPath::is_heard);
    if (best == paths_.end()) best = std::ranges::find_if(paths_, &ControlPath::is_its_host_up);
    if (best == paths_.end()) best = std::ranges::find_if(paths_, &ControlPath::is_connected);
    return best != paths_.end() ? *best : paths_.front();
  }

  bool needs_heartbeats() const { return paths_.front().needs_heartbeats(); }
  bool awaits_heartbeat() { return std::ranges::any_of(paths_, &ControlPath::awaits_heartbeat); }
  bool is_connected() const { return !has_hung_up() && std::ranges::any_of(paths_, &ControlPath::is_connected); }
  bool has_hung_up() const { return std::ranges::any_of(paths_, &ControlPath::has_hung_up); }
  bool has_hung_up_while_heard() const { return std::ranges::any_of(paths_, &ControlPath::has_hung_up_while_heard); }

  bool is_broken() const {
    return std::ranges::all_of(paths_, &ControlPath::is_broken) &&
           !std::ranges::all_of(paths_, &ControlPath::is_relayed);
  }

  /// Its host is up, and no heartbeats show that it runs. So if it leaves a question unanswered, it is stopped.
  bool may_be_stopped() const {
    return (!needs_heartbeats() || std::ranges::none_of(paths_, &ControlPath::is_heard)) &&
           std::ranges::any_of(paths_, &ControlPath::is_its_host_up);
  }

 private:
  std::vector<ControlPath> paths_;
};

}  // namespace rw::monitor
