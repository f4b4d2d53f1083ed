// How a connection begins. The accepting end sends a challenge; the connecting end signs it, its own challenge and its
// hello with the job's key; the accepting end signs both challenges in return. So neither a stranger nor a replay gets
// in.
#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "bootstrap/admission.hpp"
#include "bootstrap/connection.hpp"

namespace rw::bootstrap {

struct Handshake {
  Connection connection;
  Key key;  ///< The one that both ends have proved.
};

/// The connecting side. RW_ERROR_MISMATCH if the other end has another key, RW_ERROR_UNAVAILABLE if it does not answer.
Result<Handshake> handshake(Socket socket, const Admission& admission, const std::string& hello, Deadline deadline);

/// Accepts connections and checks each one's hello, without letting a silent stranger hold up the rest.
class HandshakeServer {
 public:
  explicit HandshakeServer(Admission admission) : admission_(std::move(admission)) {}

  void listen_on(Socket listener) { listeners_.push_back(std::move(listener)); }
  void add_events(std::vector<pollfd>& events) const;

  /// Calls `admit(hello, connection)` for each connection that has proved the key. Never waits.
  template <class Hello, class Admit>
  Status greet(Admit admit) {
    return greet_bytes([&](const std::string& bytes, Connection connection) {
      if (const auto hello = decode<Hello>(bytes)) admit(*hello, std::move(connection));
    });
  }

  Status greet_bytes(const std::function<void(const std::string&, Connection)>& admit);

  /// Whether a caller has spoken the protocol, but with another key.
  bool has_seen_another_key() const { return has_seen_another_key_; }

 private:
  struct Stranger {
    Connection connection;
    std::string challenge;
  };

  Admission admission_;
  std::vector<Socket> listeners_;
  std::deque<Stranger> strangers_;
  bool has_seen_another_key_ = false;
};

}  // namespace rw::bootstrap
