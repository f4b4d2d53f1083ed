// One way from a monitor to another rank's, and what its end proves.
//
// A kernel resets a dead process's connection if something on it is unread, and so may any router. So over TCP each
// rank writes on a connection of its own, which the other only reads. A death then always closes that one in order,
// after the rank's last message.
#pragma once

#include <array>
#include <deque>

#include "bootstrap/connection.hpp"

namespace rw::monitor {

class ControlPath {
 public:
  /// A rank on another host sends a heartbeat at least this often.
  static constexpr Duration kMaxHeartbeatInterval = std::chrono::milliseconds(200);

  /// Over a Unix socket, whose end this host's kernel vouches for.
  explicit ControlPath(bootstrap::Connection both_ways) : in_(std::move(both_ways)) {}

  /// Over TCP. A pause in its heartbeats that is longer than `delivery_timeout`, and than a second, is a silence.
  /// The end of one that `is_relayed` proves nothing, since it may be the relay's.
  ControlPath(bootstrap::Connection in, bootstrap::Connection out, Duration delivery_timeout, bool is_relayed = false)
      : in_(std::move(in)),
        out_(std::move(out)),
        is_relayed_(is_relayed),
        longest_gap_(std::max(delivery_timeout, 5 * kMaxHeartbeatInterval)) {}

  bool is_relayed() const { return is_relayed_; }

  bool needs_heartbeats() const { return out_.has_value(); }

  void send(std::string_view message) {
    if (!outlet().is_closed()) outlet().send_bytes(message);
  }

  /// A stopped rank reads nothing. Heartbeats must not fill its socket, or our last message would be lost when we exit.
  void send_heartbeat(std::string_view message) {
    has_missed_heartbeat_ = outlet().is_congested();
    if (!has_missed_heartbeat_) send(message);
  }
  bool awaits_heartbeat() { return has_missed_heartbeat_ && !outlet().is_congested(); }

  /// For the same reason, other ranks' answers to a roll call wait here for room. Nobody would send them again.
  void relay(std::string_view message) {
    unrelayed_.emplace_back(message);
    relay_more();
  }
  bool has_room() { return unrelayed_.empty() && !outlet().is_congested(); }
  /// True if some are left.
  bool relay_more() {
    if (outlet().is_closed()) unrelayed_.clear();
    for (; !unrelayed_.empty() && !outlet().is_congested(); unrelayed_.pop_front()) send(unrelayed_.front());
    return !unrelayed_.empty();
  }

  void flush(Deadline deadline) { outlet().flush(deadline); }

  /// What to poll for, before the next receive().
  std::array<pollfd, 2> events() const { return {in_.event(), out_ ? out_->event() : pollfd{-1, 0, 0}}; }

  template <class Message>
  std::optional<Message> receive() {
    if (in_.is_closed()) return std::nullopt;
    std::optional<Message> message = in_.receive<Message>();
    if (message || in_.is_closed()) note_sound();
    return message;
  }

  /// Goes on writing, and notices the end of the connection that we write on.
  void tend_outlet() {
    outlet().flush();
    if (!out_ || out_->is_closed()) return;
    out_->receive<std::uint8_t>();
    if (out_->is_closed()) last_words_due_ = Clock::now() + longest_gap_;
  }

  /// Starts the clock for silences.
  void start_listening() { trusted_from_ = last_sound_ = Clock::now(); }

  bool is_connected() const { return !in_.is_closed(); }

  /// Whether its heartbeats keep coming. Within a host none are due.
  bool is_heard() const { return is_connected() && (!out_ || Clock::now() - last_sound_ < 3 * kMaxHeartbeatInterval); }

  bool is_its_host_up() const { return !is_relayed_ && is_connected() && (!out_ || out_->socket().is_acknowledged()); }

  /// The rank's own end has been closed, by the rank or by its death.
  bool has_hung_up() const { return out_ ? in_.is_closed_in_order() && !is_relayed_ : in_.is_closed(); }

  /// The connection has ended in some other way.
  bool is_broken() const { return in_.is_closed() ? !has_hung_up() : Clock::now() >= last_words_due_; }

  /// A hang-up after a silence proves nothing: the rank may have done anything meanwhile.
  bool has_hung_up_while_heard() const { return has_hung_up() && (!out_ || last_sound_ >= trusted_from_); }

 private:
  bootstrap::Connection& outlet() { return out_ ? *out_ : in_; }

  /// What piled up during a silence arrives all at once, so it takes steady heartbeats to end one.
  void note_sound() {
    const Clock::time_point now = Clock::now();
    if (now - std::exchange(last_sound_, now) > longest_gap_) trusted_from_ = now + longest_gap_;
  }

  bootstrap::Connection in_;
  std::optional<bootstrap::Connection> out_;
  bool is_relayed_ = false;
  std::deque<std::string> unrelayed_;
  bool has_missed_heartbeat_ = false;
  Duration longest_gap_ = {};
  Clock::time_point last_sound_;
  Clock::time_point trusted_from_;
  Clock::time_point last_words_due_ = Clock::time_point::max();
};

}  // namespace rw::monitor
