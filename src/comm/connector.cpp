#include "comm/connector.hpp"

#include "comm/lazy_link.hpp"
#include "schedule/catalog.hpp"
#include "transport/pass_files.hpp"
#include "transport/probe.hpp"
#include "transport/shm_link.hpp"

namespace rw {
namespace {

using namespace std::chrono_literals;

static_assert(Plan::kMostMeshRanks == Catalog::kMostMeshRanks);

int index_of(const Members& members, int rank) {
  const auto found = std::find(members.begin(), members.end(), rank);
  return found != members.end() ? static_cast<int>(found - members.begin()) : -1;
}

}  // namespace

Connector::Connector(const Site& site, const Members& members, std::uint64_t id, Deadline deadline)
    : site_(site),
      plan_(*site.plan),
      wiring_{nullptr, members, index_of(members, site.rank), site.switchboard->open_lines(id)},
      rank_(wiring_.rank),
      lines_(*wiring_.lines),
      deadline_(deadline),
      patience_(site.patience()),
      sockets_(members.size()),
      streams_(members.size()) {
  if (rank_ < 0) return;
  control_peers_ = Monitor::neighbours(rank_, size());
  network_peers_ = Catalog::regular_peers({rank_, size()});
  std::erase_if(network_peers_, [&](int peer) { return is_mapped(peer); });
  if (plan_.uses(Transport::kVerbs) || plan_.inputs().transport == Transport::kVerbs) {
    site.switchboard->verbs().expect_streams(count_verbs_streams());
  }
}

/// Those of our own links and, in a job that is small enough to count them, those that we relay.
std::size_t Connector::count_verbs_streams() const {
  std::size_t streams = 0;
  const auto count = [&](int a, int b) {
    for (const Path& path : plan_.route(job_rank(a), job_rank(b)).paths) {
      streams += std::count_if(path.begin(), path.end(), [&](const Hop& hop) {
        return hop.near.transport == Transport::kVerbs && (hop.from == site_.rank || hop.to == site_.rank);
      });
    }
  };
  for (const int peer : network_peers_) count(rank_, peer);
  for (int a = 0; a < size() && plan_.has_relays() && size() <= Plan::kMostMeshRanks; ++a) {
    for (int b = 0; b < a; ++b) {
      if (a != rank_ && b != rank_) count(a, b);
    }
  }
  return streams;
}

Connector::Outcome Connector::call() {
  wiring_.site = std::make_shared<const Site>(site_);
  for (const int peer : network_peers_) {
    if (peer < rank_)
      site_.switchboard->call(wiring_.lines, plan_.route(site_.rank, job_rank(peer)), site_.doors, patience_);
  }
  for (const int peer : control_peers_) {
    if (peer > rank_ || is_mapped(peer)) continue;
    call_for_control(peer, Lines::Use::kControl);
    call_for_control(peer, Lines::Use::kControlBack);
  }
  for (int peer = 0; peer < rank_; ++peer) {
    if (!is_mapped(peer)) continue;
    Status status = call_plainly(peer, Lines::Use::kSharedMemory);
    if (status.ok() && std::binary_search(control_peers_.begin(), control_peers_.end(), peer)) {
      status = call_plainly(peer, Lines::Use::kControl);
    }
    if (status.code() == RW_ERROR_SYSTEM) return status;
    if (!status.ok()) strike_shared_memory(peer, status.message());
  }

  for (std::uint64_t seen = lines_.version(); lines_.has_open_calls() && !deadline_.passed(); seen = lines_.version()) {
    lines_.await_change(seen, deadline_);
  }
  std::optional<Error> control_failure;
  for (const auto& [error, hop] : lines_.faults()) {
    if (hop) {
      strikes_.push_back({hop->from, hop->to, hop->near.transport, error.message, hop->near.name(), hop->far.name()});
    } else if (error.code == RW_ERROR_SYSTEM) {
      return error;
    } else {
      control_failure = error;
    }
  }
  // With a rail struck out, the next plan may find another way for control too.
  return strikes_.empty() && control_failure ? Outcome(*control_failure) : strikes_;
}

Status Connector::call_plainly(int peer, Lines::Use use) {
  const int callee = job_rank(peer);
  RW_ASSIGN(Connection connection,
            site_.switchboard->call({site_.doors[callee].local}, callee, lines_, use, deadline_));
  lines_.deliver(callee, use, std::move(connection));
  return {};
}

/// Where only cables join the hosts, some pairs cannot call each other. Their monitors hear through the others.
bool Connector::is_control_optional(int peer) const {
  return plan_.host_of(job_rank(peer)) != plan_.host_of(site_.rank) &&
         !(plan_.control_address(site_.rank, job_rank(peer)).is_sure &&
           plan_.control_address(job_rank(peer), site_.rank).is_sure);
}

void Connector::call_for_control(int peer, Lines::Use use) {
  lines_.count_call(+1);
  site_.switchboard->in_background([&switchboard = *site_.switchboard, lines = wiring_.lines, callee = job_rank(peer),
                                    door = site_.control_door(job_rank(peer)), is_optional = is_control_optional(peer),
                                    patience = patience_, use](Deadline deadline) {
    Result<Connection> connection = switchboard.call(door, callee, *lines, use, deadline.at_most(patience));
    if (connection.ok()) {
      lines->deliver(callee, use, std::move(*connection));
    } else if (connection.status().code() == RW_ERROR_SYSTEM) {
      lines->fail(callee, {connection.status().error()});
    } else if (!is_optional) {
      lines->fail(callee, {make_error(RW_ERROR_LINK,
                                      "it cannot reach rank {} for control traffic ({}); a firewall must let the hosts "
                                      "reach each other on any TCP port",
                                      callee, connection.status().message())});
    }
    lines->count_call(-1);
  });
}

Connector::Outcome Connector::link_and_send_probes() {
  if (rank_ < 0) return strikes_;
  Status status = take_connections();
  if (status.ok()) status = make_links();
  if (!status.ok() || !strikes_.empty()) {
    sockets_.clear();  // releases peers that wait for a file from us
    return status.ok() ? Outcome(strikes_) : status;
  }
  const std::size_t slot_bytes = plan_.slot_bytes(wiring_.members);
  for (int peer = 0; peer < size(); ++peer) {
    Link& link = *wiring_.links[peer];
    wiring_.peers.push_back({{link, Lane::kCollective, slot_bytes}, {link, Lane::kPointToPoint, slot_bytes}});
    if (is_mapped(peer)) send_probe(wiring_.peers[peer].collectives, probe_seed(rank_, peer));
  }
  return strikes_;
}

/// Every call has been answered by now, but the thread that answered a path may not have delivered it yet.
Status Connector::take_connections() {
  site_.switchboard->settle();
  for (int peer = 0; peer < size(); ++peer) {
    if (is_mapped(peer)) sockets_[peer] = lines_.take(job_rank(peer), Lines::Use::kSharedMemory).release();
    if (is_mapped(peer) && !sockets_[peer]) strike_shared_memory(peer, "its connection never arrived");
  }
  for (const int peer : control_peers_) {
    Connection in = lines_.take(job_rank(peer), Lines::Use::kControl);
    Connection out = lines_.take(job_rank(peer), Lines::Use::kControlBack);
    // A caller that lost patience has hung up, which the monitor would take for a death.
    const auto is_sound = [&](const Connection& connection) {
      return connection.socket() &&
             !(is_control_optional(peer) && wait_for(connection.socket().fd(), POLLRDHUP, Deadline::after({})));
    };
    if (is_mapped(peer)) {
      if (is_sound(in)) wiring_.control.try_emplace(peer, std::move(in));
    } else if (is_sound(in) && is_sound(out)) {
      if (peer < rank_) std::swap(in, out);
      wiring_.control.try_emplace(peer, std::move(in), std::move(out), patience_);
    }
  }
  for (const int peer : network_peers_) {
    for (std::uint64_t seen = lines_.version(); (streams_[peer] = lines_.take_streams(job_rank(peer))).empty();
         seen = lines_.version()) {
      if (deadline_.passed())
        return make_error(RW_ERROR_TIMEOUT, "its link to rank {} was not made in time", job_rank(peer));
      lines_.await_change(seen, deadline_);
    }
  }
  return {};
}

Result<std::unique_ptr<Link>> Connector::make_network_link(int peer, std::size_t arena_bytes) {
  if (streams_[peer].empty()) return LazyLink::open(wiring_.site, wiring_.lines, job_rank(peer), arena_bytes);
  return StreamLink::open(std::move(streams_[peer]), arena_bytes, remark_on(plan_.route(site_.rank, job_rank(peer))));
}

Status Connector::make_links() {
  const std::size_t arena_bytes = Channel::arena_bytes(plan_.slot_bytes(wiring_.members));
  std::vector<Fd> files(size());
  std::vector<Handover> handovers(size());
  for (int peer = 0; peer < size(); ++peer) {
    if (!is_mapped(peer)) continue;
    if (peer < rank_) {
      Result<Fd> file = ShmLink::create_file(arena_bytes);
      if (!file.ok()) {
        strike_shared_memory(peer, file.status().message());
        sockets_[peer] = {};
        continue;
      }
      files[peer] = std::move(*file);
    }
    handovers[peer] = {&sockets_[peer], peer < rank_ ? &files[peer] : nullptr, peer > rank_};
  }
  pass_files(handovers, deadline_);

  const auto map = [&](int peer) -> Result<std::unique_ptr<Link>> {
    RW_TRY(handovers[peer].failure);
    if (handovers[peer].is_pending())
      return make_error(RW_ERROR_TIMEOUT, "the shared file was not handed over in time");
    return peer < rank_
               ? ShmLink::open(files[peer], arena_bytes, ShmLink::End::kSecond, std::move(sockets_[peer]))
               : ShmLink::open(handovers[peer].received, arena_bytes, ShmLink::End::kFirst, std::move(sockets_[peer]));
  };
  wiring_.links.resize(size());
  for (int peer = 0; peer < size(); ++peer) {
    if (!is_mapped(peer)) {
      RW_ASSIGN(wiring_.links[peer],
                peer == rank_ ? ShmLink::to_self(arena_bytes) : make_network_link(peer, arena_bytes));
    } else if (sockets_[peer]) {
      Result<std::unique_ptr<Link>> link = map(peer);
      if (link.ok()) {
        wiring_.links[peer] = std::move(*link);
      } else {
        strike_shared_memory(peer, link.status().message());
      }
    }
  }
  return {};
}

/// The vote came after every probe was sent, so each has arrived or never will.
Connector::Outcome Connector::check_probes() {
  for (int peer = 0; peer < size() && rank_ >= 0; ++peer) {
    if (!is_mapped(peer)) continue;
    const std::optional<std::string> fault = check_probe(wiring_.peers[peer].collectives, probe_seed(peer, rank_));
    if (fault != "") strike_shared_memory(peer, fault.value_or("the probe never arrived"));
  }
  return strikes_;
}

void Connector::strike_shared_memory(int peer, std::string cause) {
  strikes_.push_back({job_rank(peer), site_.rank, Transport::kShm, std::move(cause)});
}

}  // namespace rw
