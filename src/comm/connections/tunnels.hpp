// Control connections that this rank passes on, between hosts that share no cable and have lost the management network.
#pragma once

#include <array>
#include <list>
#include <mutex>

#include "util/socket.hpp"

namespace rw::comm::connections {

/// Any thread may call it, and nothing waits.
class Tunnels {
 public:
  /// One that `lasts` is a monitor's, which has no end to wait for.
  void add(Socket one, Socket other, bool lasts);
  bool has_brief_ones();

  void add_events(std::vector<pollfd>& events);
  void pump();

 private:
  struct End {
    Socket socket;
    std::string unsent = {};  ///< What has been read from it.
    bool has_ended = false;
  };
  struct Tunnel {
    std::array<End, 2> ends;
    bool lasts;
  };

  static void copy(End& from, const End& to);

  std::mutex mutex_;
  std::list<Tunnel> tunnels_;
};

}  // namespace rw::comm::connections
