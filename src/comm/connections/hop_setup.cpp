#include "comm/connections/hop_setup.hpp"

#include <thread>

#include "transport/probe.hpp"
#include "transport/tcp_stream.hpp"
#include "util/random.hpp"

namespace rw::comm::connections {
namespace {

using namespace std::chrono_literals;

constexpr std::uint32_t kMaxVerdictBytes = 64 * 1024;

struct VerbsAnswer {
  std::optional<Fault> fault;
  transport::verbs::VerbsStream::Endpoint endpoint;

  void fields(auto& archive) { archive(fault, endpoint); }
};

bool is_verbs(const PathCall& call) { return call.legs.front().hop.near.transport == Transport::kVerbs; }

Result<Verdict> read_verdict(transport::Stream& stream, Deadline deadline) {
  RW_ASSIGN(const std::string prefix, transport::read_exactly(stream, sizeof kMaxVerdictBytes, deadline));
  const std::uint32_t length = std::min(*decode<std::uint32_t>(prefix), kMaxVerdictBytes);
  RW_ASSIGN(const std::string bytes, transport::read_exactly(stream, length, deadline));
  if (std::optional<Verdict> verdict = decode<Verdict>(bytes)) return *verdict;
  return make_error(RW_ERROR_LINK, "a malformed answer came");
}

/// Linux answers ARP for an address on every interface of its subnet. A connection that arrives through the wrong one
/// cannot be bound to the right one, and then leaves as the routing table says.
Status check_exit(const Socket& socket, const plan::Port& port) {
  const std::string exit = port.twin_is_barred ? socket.exit_interface() : "";
  if (exit.empty() || exit == port.interface) return {};
  return make_error(RW_ERROR_LINK,
                    "its data would leave by {}, which shares the subnet of {} and is not among the named interfaces; "
                    "set net.ipv4.conf.all.arp_ignore=1 and arp_announce=2 on the hosts",
                    exit, port.interface);
}

Result<HopEnd> try_call(const HopContext& context, bootstrap::Connection connection, PathCall& call) {
  HopEnd end;
  std::shared_ptr<transport::verbs::VerbsStream> verbs;
  call.probe_seed = digest_of(random_name());
  if (is_verbs(call)) {
    RW_ASSIGN(const auto stream,
              transport::verbs::VerbsStream::open(context.verbs, call.legs.front().hop.near, context.arena));
    call.endpoint = stream->endpoint();
    connection.send(call);
    const auto answer = connection.receive<VerbsAnswer>(context.deadline);
    if (!answer) return make_error(RW_ERROR_LINK, "the other end sent no queue pair");
    if (answer->fault) return HopEnd{nullptr, {answer->fault}};
    RW_TRY(stream->connect(answer->endpoint, from_seconds(call.retry_seconds)));
    stream->queue_pair().keep_lifeline(connection.release());
    stream->send_arena_probe(call.index);
    end.stream = verbs = stream;
  } else {
    RW_TRY(check_exit(connection.socket(), call.legs.front().hop.near));
    connection.send(call);
    connection.flush(context.deadline);
    end.stream = std::make_shared<transport::TcpStream>(connection.release());
  }
  const Deadline probe_due = context.deadline.at_most(from_seconds(call.delivery_timeout));
  RW_TRY(transport::send_probe(*end.stream, call.probe_seed, probe_due));
  RW_TRY(transport::check_probe(*end.stream, ~call.probe_seed, probe_due));
  if (verbs) RW_TRY(verbs->check_arena_probe(call.index));
  RW_ASSIGN(end.verdict, read_verdict(*end.stream, context.deadline));
  return end;
}

Result<std::shared_ptr<transport::verbs::VerbsStream>> open_connected(const HopContext& context, const PathCall& call) {
  RW_ASSIGN(auto stream, transport::verbs::VerbsStream::open(context.verbs, call.legs.front().hop.far, context.arena));
  RW_TRY(stream->connect(call.endpoint, from_seconds(call.retry_seconds)));
  return stream;
}

}  // namespace

Fault fault_of(const Status& error, const plan::Hop& hop, int rank) {
  if (error.code() != RW_ERROR_SYSTEM) return {{RW_ERROR_LINK, error.message()}, hop};
  return {{RW_ERROR_SYSTEM, error.message(), {rank}}};
}

HopEnd call_hop(const HopContext& context, bootstrap::Connection connection, PathCall call) {
  Result<HopEnd> end = try_call(context, std::move(connection), call);
  const plan::Hop& hop = call.legs.front().hop;
  return end.ok() ? std::move(*end) : HopEnd{nullptr, {fault_of(end.status(), hop, hop.from)}};
}

HopEnd answer_hop(const HopContext& context, bootstrap::Connection connection, const PathCall& call) {
  const plan::Hop& hop = call.legs.front().hop;
  HopEnd end;
  std::shared_ptr<transport::verbs::VerbsStream> verbs;
  if (is_verbs(call)) {
    const auto stream = open_connected(context, call);
    connection.send(stream.ok() ? VerbsAnswer{{}, (*stream)->endpoint()}
                                : VerbsAnswer{fault_of(stream.status(), hop, hop.to), {}});
    connection.flush(context.deadline);
    if (!stream.ok()) return {};
    (*stream)->queue_pair().keep_lifeline(connection.release());
    end.stream = verbs = *stream;
  } else {
    if (const Status exit = check_exit(connection.socket(), hop.far); !exit.ok())
      end.verdict.fault = fault_of(exit, hop, hop.to);
    end.stream = std::make_shared<transport::TcpStream>(connection.release());
  }
  // The caller's timeout started later than ours, and the caller is the one to report that nothing came.
  Status probe = transport::check_probe(*end.stream, call.probe_seed,
                                        context.deadline.at_most(from_seconds(2 * call.delivery_timeout)));
  if (verbs && probe.ok()) probe = verbs->check_arena_probe(call.index);
  if (verbs) verbs->send_arena_probe(call.index);
  if (!probe.ok()) end.verdict.fault = fault_of(probe, hop, hop.to);
  return transport::send_probe(*end.stream, ~call.probe_seed, context.deadline).ok() ? end : HopEnd{};
}

void give_verdict(transport::Stream& stream, const Verdict& verdict, Deadline deadline) {
  if (!transport::write_all(stream, encode(encode(verdict)), deadline).ok() || (!verdict.fault && !verdict.is_crossed))
    return;
  while (!stream.drain() && !deadline.passed()) std::this_thread::sleep_for(1ms);  // it is about to be closed
}

}  // namespace rw::comm::connections
