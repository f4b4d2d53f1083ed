// How ranks find each other and agree, before they have any link.
//
// One rank is the bootstrap's *server* and the others are its *clients*. On the host that has the bootstrap address the
// ranks use an abstract Unix socket, and the first to arrive serves, so that even an absent rank 0 can be named. Ranks
// on other hosts connect over TCP.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bootstrap/admission.hpp"
#include "util/settings.hpp"
#include "util/socket.hpp"

namespace rw::bootstrap {

struct Identity {
  int rank = 0;
  int size = 1;
  std::string job = {};  ///< The same on all ranks of a job.
  Error trouble = {};    ///< Set by a rank that comes only to tell the others why it cannot take part.
  Admission admission = Admission();
  bool is_anonymous = false;  ///< Only its port tells this job from others.
  PortRange ports = {};
  /// Connects to a server on another host, where the ranks know more ways to it than its address.
  std::function<Result<Socket>(Deadline)> dial = {};
};

/// Where clients connect.
struct BootstrapAddress {
  std::string local_name;  ///< The Unix socket.
  std::string host;        ///< Empty if the job is known to be on one machine.
  std::uint16_t port = 0;

  void fields(auto& archive) { archive(local_name, host, port); }
};

/// The server also listens on a socket named after its rank, and accepts nothing there. By connecting, a client learns
/// which rank is the server, even if that is stopped.
inline Address rank_socket(const BootstrapAddress& root, int rank) {
  return {fmt::format("{}/{}", root.local_name, rank)};
}

/// The sockets that a server listens on.
struct Listeners {
  Socket local;
  /// Gives a listening TCP socket. Empty if the job is known to be on one machine.
  std::function<Result<Socket>()> open_to_network;
  /// If the job may be on one machine, the TCP socket is opened only if ranks are still missing after this long.
  Duration network_delay = {};
  Socket rank_socket = {};
};

class Bootstrap {
 public:
  /// Both return once every rank has arrived, or fail with the list of those who have not.
  static Result<std::unique_ptr<Bootstrap>> serve(Listeners listeners, const Identity& identity, Duration timeout);

  /// Whenever no server answers, this calls `claim_listeners` and `is_outdated`, if they are given. Listeners from the
  /// first make this rank the server, and true from the second ends the wait.
  static Result<std::unique_ptr<Bootstrap>> join(const BootstrapAddress& root, const Identity& identity,
                                                 Duration timeout,
                                                 const std::function<std::optional<Listeners>()>& claim_listeners = {},
                                                 const std::function<bool()>& is_outdated = {});

  virtual ~Bootstrap() = default;

  /// Gives every rank each rank's ballot. A rank that has failed still votes, with its error, and then all get that
  /// error. So do all if a rank dies, or has not voted by the deadline.
  virtual Result<std::vector<std::string>> vote(const Result<std::string>& ballot, Deadline deadline) = 0;

  /// An address of this machine that the other ranks can reach: loopback, if all are here.
  virtual std::string own_ip() const = 0;

  /// The key that all ranks have proved.
  virtual const Key& key() const = 0;
};

}  // namespace rw::bootstrap
