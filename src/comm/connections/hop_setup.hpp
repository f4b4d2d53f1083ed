// What the two ends of a hop say to each other, once the connection has proved the job's key:
//
//   caller                                        callee
//   the PathCall, with its queue pair for verbs   ->
//                                                 <- its queue pair, for verbs
//   a probe, over the new stream                  ->
//                                                 <- a probe
//                                                 <- the Verdict, once the rest of the path has given its own
//
// Where the NIC is to write the link's slots, a probe into the peer's arena goes before each of those probes.
#pragma once

#include "comm/connections/pending_connections.hpp"
#include "transport/verbs/stream.hpp"

namespace rw::comm::connections {

struct Leg {
  plan::Hop hop;
  std::uint16_t port = 0;  ///< Of the callee's connection manager.

  void fields(auto& archive) { archive(hop, port); }
};

struct PathCall {
  std::uint32_t index = 0;
  std::uint32_t paths = 0;
  std::vector<Leg> legs;  ///< This hop and those after it.
  /// How long the network may take to carry a few packets, in seconds.
  double delivery_timeout = 0;
  double retry_seconds = 0;  ///< How long a NIC repeats a lost packet.
  transport::verbs::VerbsStream::Endpoint endpoint = {};
  std::uint64_t probe_seed = 0;

  void fields(auto& archive) { archive(index, paths, legs, delivery_timeout, retry_seconds, endpoint, probe_seed); }
};

struct Verdict {
  std::optional<Fault> fault = {};
  bool is_crossed = false;  ///< The far end is connecting to us at the same time, and its paths are the ones to keep.

  void fields(auto& archive) { archive(fault, is_crossed); }
};

/// A hop that has been set up, or how far that got.
struct HopEnd {
  std::shared_ptr<transport::Stream> stream;
  Verdict verdict;
};

struct HopContext {
  std::shared_ptr<transport::verbs::Domains> verbs;
  Deadline deadline;
  std::shared_ptr<transport::verbs::Arena> arena;  ///< Set if the NIC is to write the slots of this hop's link.
};

/// `connection` has just finished its handshake with the first leg's callee. The verdict is that of the whole path.
HopEnd call_hop(const HopContext& context, bootstrap::Connection connection, PathCall call);

/// The callee's side, up to and including the probes. If that gives a stream, the caller is waiting for give_verdict().
HopEnd answer_hop(const HopContext& context, bootstrap::Connection connection, const PathCall& call);
void give_verdict(transport::Stream& stream, const Verdict& verdict, Deadline deadline);

/// `error` came from setting up `hop` at `rank`.
Fault fault_of(const Status& error, const plan::Hop& hop, int rank);

}  // namespace rw::comm::connections
