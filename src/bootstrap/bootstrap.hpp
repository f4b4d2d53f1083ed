// How ranks find each other and agree, before they have any link.
//
// One rank *hosts* the bootstrap and the others are its clients. On the bootstrap address's machine the ranks use an
// abstract Unix socket, and whoever arrives first hosts, so that even an absent rank 0 can be named. Ranks on other
// machines come in over TCP.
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
};

/// Where clients knock.
struct BootstrapAddress {
  std::string local_name;  ///< The Unix socket.
  std::string host;        ///< Empty if the job is known to be on one machine.
  std::uint16_t port = 0;

  void fields(auto& archive) { archive(local_name, host, port); }
};

/// A host also listens here, where nobody is admitted. Connecting tells a client who the host is, even if it is
/// stopped.
inline Address rank_socket(const BootstrapAddress& root, int rank) {
  return {fmt::format("{}/{}", root.local_name, rank)};
}

/// The endpoints that a host opens.
struct Listeners {
  Socket local;
  /// Gives a listening TCP socket. Empty if the job is known to be on one machine.
  std::function<Result<Socket>()> open_to_network;
  /// If the job may be on one machine, the network endpoint stays shut for this long, in the hope that it is.
  Duration network_delay = {};
  Socket rank_socket = {};
};

class Bootstrap {
 public:
  /// Both return once every rank has arrived, or fail with the list of those who have not.
  static Result<std::unique_ptr<Bootstrap>> serve(Listeners listeners, const Identity& identity, Duration timeout);

  /// `claim_listeners`, if given, is tried whenever nobody answers; a listeners from it makes this rank the host. So is
  /// `is_outdated`, which then ends the wait.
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
