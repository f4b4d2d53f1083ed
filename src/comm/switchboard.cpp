#include "comm/switchboard.hpp"

#include <sys/eventfd.h>

#include "base/random.hpp"

namespace rw {
namespace {

using namespace std::chrono_literals;

/// Calls run side by side so that a dead cable costs one wait, and not one for each path that crosses it.
constexpr std::size_t kMostCallers = 32;

/// If a twin's answers come back through the other twin, a socket that is tied to one never hears them.
constexpr Duration kTwinPatience = 1500ms;

}  // namespace

struct Switchboard::Hello {
  enum class Purpose : std::uint8_t { kPlain, kPath, kInquiry, kStanding };

  Purpose purpose = Purpose::kPlain;
  std::uint64_t lines = 0;
  int origin = 0;
  int callee = 0;
  Lines::Use use = {};

  void fields(auto& archive) { archive(purpose, lines, origin, callee, use); }
};

Result<std::shared_ptr<Switchboard>> Switchboard::open(int rank, const Key& key, Duration timeout) {
  Fd wake(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!wake) return system_error("create an event descriptor");
  const std::string name = "@rankwire/" + random_name();
  RW_ASSIGN(Socket listener, Socket::listen({name}));
  return std::make_shared<Switchboard>(rank, key, timeout, std::move(wake), std::move(listener), name);
}

Switchboard::Switchboard(int rank, const Key& key, Duration timeout, Fd wake, Socket listener, std::string local_name)
    : rank_(rank), key_(key), timeout_(timeout), wake_(std::move(wake)), doors_{std::move(local_name)} {
  new_listeners_.push_back(std::move(listener));
  callers_.emplace("rw-call", kMostCallers);
  answerers_.emplace("rw-answer", SIZE_MAX);  // a limit could leave two relays waiting for each other
  listener_ = start_thread("rw-switchboard", [this] { listen(); });
}

Switchboard::~Switchboard() {
  std::unique_lock lock(mutex_);
  const Forwarder* forwarder = forwarder_.get();
  lock.unlock();
  if (forwarder != nullptr && !is_abandoned_) forwarder->linger(timeout_);
  is_closing_ = true;
  ::eventfd_write(wake_.get(), 1);
  listener_.join();
  answerers_.reset();
  callers_.reset();
}

Result<Doors> Switchboard::open_doors(const Plan& plan) {
  const std::lock_guard lock(mutex_);
  RW_TRY(trouble_);
  relay_may_spin_ = !plan.crowded();
  const PlanInputs& inputs = plan.inputs();
  const bool needs_network =
      plan.hosts() > 1 || !inputs.strikes.empty() || (plan.size() > 1 && plan.transport(0, 1) != Transport::kShm);
  if (doors_.port != 0 || !needs_network) return doors_;

  const Station& station = inputs.station_of(rank_);
  const auto met_on_loopback = [](const Station& any) { return is_loopback(any.meeting_ip); };
  const bool is_one_machine = std::all_of(inputs.stations.begin(), inputs.stations.end(), met_on_loopback);
  RW_ASSIGN(Socket listener, Socket::listen({is_one_machine ? "127.0.0.1" : ""}));
  for (const Port& port : ports_of(station, Transport::kTcp)) {
    if (!port.has_twin) continue;
    // Before Linux 5.7 this needs a privilege. The twins then share the first one's way out.
    if (Result<Socket> twin = listener.listen_also_on(port.interface); twin.ok())
      new_listeners_.push_back(std::move(*twin));
  }
  doors_.port = listener.local_address().port;
  new_listeners_.push_back(std::move(listener));
  ::eventfd_write(wake_.get(), 1);
  return doors_;
}

std::shared_ptr<Lines> Switchboard::open_lines(std::uint64_t id) {
  const std::lock_guard lock(mutex_);
  std::erase_if(lines_, [](const auto& entry) { return entry.second.expired(); });
  auto lines = std::make_shared<Lines>(id, rank_);
  lines_[id] = lines;
  return lines;
}

std::shared_ptr<Lines> Switchboard::find_lines(std::uint64_t id) {
  const std::lock_guard lock(mutex_);
  const auto found = lines_.find(id);
  return found != lines_.end() ? found->second.lock() : nullptr;
}

Status Switchboard::trouble() {
  const std::lock_guard lock(mutex_);
  return trouble_;
}

void Switchboard::in_background(std::function<void(Deadline)> job) {
  callers_->run([this, job = std::move(job)] { job(deadline()); });
}

// ---- Calling ----

Result<Connection> Switchboard::reach(const Address& door, const Source& source, const Hello& hello,
                                      Deadline deadline) const {
  Result<Socket> socket =
      Socket::connect(door, source.interface.empty() ? deadline : deadline.at_most(kTwinPatience), source);
  if (!socket.ok() && !source.interface.empty()) socket = Socket::connect(door, deadline, {source.ip});
  RW_TRY(socket.status());
  Result<Introduced> introduced = introduce(std::move(*socket), Admission(key_), encode(hello), deadline);
  if (introduced.ok()) return std::move(introduced->connection);
  const Status& failure = introduced.status();
  return make_error(RW_ERROR_UNAVAILABLE, "cannot connect to {}: {}", door.text(),
                    failure.code() == RW_ERROR_MISMATCH ? "the other end has another key" : failure.message());
}

Result<Connection> Switchboard::call(const Address& door, int peer, const Lines& lines, Lines::Use use,
                                     Deadline deadline) const {
  return reach(door, {}, {Hello::Purpose::kPlain, lines.id(), rank_, peer, use}, deadline);
}

void Switchboard::call(const std::shared_ptr<Lines>& lines, const Route& route, std::span<const Doors> doors,
                       Duration patience) {
  const int peer = route.paths.front().back().to;
  if (!lines->begin_calling(peer)) return;
  for (std::uint32_t index = 0; index < route.paths.size(); ++index) {
    PathCall call{index, static_cast<std::uint32_t>(route.paths.size()), {}, to_seconds(patience)};
    for (const Hop& hop : route.paths[index]) call.legs.push_back({hop, doors[hop.to].port});
    lines->count_call(+1);
    in_background([this, lines, peer, call = std::move(call)](Deadline deadline) {
      HopEnd end = call_path({Hello::Purpose::kPath, lines->id(), rank_}, call, deadline);
      if (end.verdict.fault) {
        lines->fail(peer, std::move(*end.verdict.fault));
      } else if (!end.verdict.is_crossed) {
        lines->deliver(peer, call.index, call.paths, std::move(end.stream));
      }
      lines->count_call(-1);
    });
  }
}

HopEnd Switchboard::call_path(Hello hello, const PathCall& call, Deadline deadline) {
  const Hop& hop = call.legs.front().hop;
  const std::uint16_t port = call.legs.front().port;
  hello.callee = hop.to;
  Source source;
  // An address that is no interface's has been translated on the way, and cannot be bound.
  if (hop.near.transport == Transport::kTcp && !hop.near.interface.empty()) {
    source = {hop.near.address, hop.near.has_twin ? hop.near.interface : ""};
  }
  const auto reach_at = [&](const std::string& ip) {
    return reach({ip, port}, source, hello, deadline.at_most(from_seconds(call.patience)));
  };
  Result<Connection> connection = reach_at(hop.call_ip);
  // A fault of the management network must not cost a RoCE rail that has an address of its own.
  if (!connection.ok() && hop.far.lid == 0 && hop.call_ip != hop.far.address) connection = reach_at(hop.far.address);
  if (!connection.ok()) return {nullptr, {fault_of(connection.status(), hop, rank_)}};
  HopEnd end = call_hop({verbs_, timeout_, deadline}, std::move(*connection), call);
  if (end.stream) watch(hello.lines, hop, end.stream);
  return end;
}

// ---- Answering ----

void Switchboard::listen() {
  try {
    Reception reception{Admission(key_)};
    for (Status status; !is_closing_;) {
      {
        const std::lock_guard lock(mutex_);
        // Closing the doors tells those who wait at them.
        if (trouble_ = status; !status.ok()) return;
        eventfd_t count = 0;
        ::eventfd_read(wake_.get(), &count);
        for (Socket& listener : std::exchange(new_listeners_, {})) reception.listen_on(std::move(listener));
      }
      std::vector<pollfd> events = {{wake_.get(), POLLIN, 0}};
      reception.add_events(events);
      if (!is_closing_) wait_for(events, Deadline::after(1h));
      const std::lock_guard lock(greeting_mutex_);
      status =
          reception.greet<Hello>([this](const Hello& hello, Connection caller) { admit(hello, std::move(caller)); });
    }
  } catch (const std::exception& exception) {
    const std::lock_guard lock(mutex_);
    trouble_ = make_error(RW_ERROR_SYSTEM, "cannot answer a connection: {}", exception.what());
  }
}

void Switchboard::admit(const Hello& hello, Connection connection) {
  if (hello.callee != rank_) return;
  if (hello.purpose == Hello::Purpose::kInquiry) {
    connection.send(cut_hops(hello.lines));
  } else if (hello.purpose == Hello::Purpose::kStanding) {
    connection.send(standing(hello.lines, hello.origin));
  } else if (hello.purpose == Hello::Purpose::kPath) {
    answerers_->run([this, hello, caller = std::move(connection)]() mutable { answer_path(hello, std::move(caller)); });
  } else if (const auto lines = find_lines(hello.lines); lines && hello.use <= Lines::Use::kSurvivor) {
    lines->deliver(hello.origin, hello.use, std::move(connection));
  }
}

void Switchboard::answer_path(const Hello& hello, Connection connection) {
  const Deadline due = deadline();
  std::optional<PathCall> call = connection.receive<PathCall>(due);
  if (!call || call->legs.empty() || call->index >= call->paths) return;
  auto [stream, verdict] = answer_hop({verbs_, timeout_, due}, std::move(connection), *call);
  if (!stream) return;
  const Hop hop = call->legs.front().hop;
  watch(hello.lines, hop, stream);
  call->legs.erase(call->legs.begin());
  if (verdict.fault) return give_verdict(*stream, verdict, due.at_most(from_seconds(call->patience)));

  if (call->legs.empty()) {
    const std::shared_ptr<Lines> lines = find_lines(hello.lines);
    if (!lines) verdict.fault = Fault{{RW_ERROR_PEER_FAILED, "it has destroyed its communicator", {rank_}}};
    verdict.is_crossed = lines && !lines->may_answer(hello.origin);
    give_verdict(*stream, verdict, due);
    if (lines && !verdict.is_crossed) lines->deliver(hello.origin, call->index, call->paths, std::move(stream));
    return;
  }
  const Result<Forwarder*> relay = forwarder();
  HopEnd onward = relay.ok() ? call_path(hello, *call, due) : HopEnd{nullptr, {fault_of(relay.status(), hop, rank_)}};
  give_verdict(*stream, onward.verdict, due);
  if (!onward.verdict.fault && !onward.verdict.is_crossed)
    (*relay)->splice(std::move(stream), std::move(onward.stream), hello.lines);
}

void Switchboard::stop_relaying(const Lines& lines) {
  const std::lock_guard lock(mutex_);
  if (forwarder_) forwarder_->drop(lines.id());
}

Result<Forwarder*> Switchboard::forwarder() {
  const std::lock_guard lock(mutex_);
  if (!forwarder_) {
    RW_ASSIGN(forwarder_, Forwarder::start(relay_may_spin_));
  }
  return forwarder_.get();
}

// ---- Watching ----

void Switchboard::watch(std::uint64_t lines, const Hop& hop, const std::shared_ptr<Stream>& stream) {
  const std::lock_guard lock(mutex_);
  std::erase_if(watched_, [](const Watched& any) { return any.stream.expired(); });
  watched_.push_back({lines, hop, stream});
}

std::vector<Hop> Switchboard::hops_where(std::optional<std::uint64_t> lines,
                                         const std::function<bool(const Stream&)>& holds) {
  const std::lock_guard lock(mutex_);
  std::vector<Hop> hops;
  for (const Watched& watched : watched_) {
    const std::shared_ptr<Stream> stream =
        watched.lines == lines.value_or(watched.lines) ? watched.stream.lock() : nullptr;
    if (stream && holds(*stream)) hops.push_back(watched.hop);
  }
  return hops;
}

std::vector<Hop> Switchboard::cut_hops(std::optional<std::uint64_t> lines) {
  const Duration silence = std::min<Duration>(timeout_ / 4, 2s);
  return hops_where(lines, [&](const Stream& stream) { return stream.is_cut(silence); });
}

bool Switchboard::has_broken_hop(std::uint64_t lines) { return !hops_where(lines, &Stream::is_broken).empty(); }

Result<std::vector<Hop>> Switchboard::ask_for_cut_hops(const Address& door, int peer, std::uint64_t lines,
                                                       Deadline deadline) const {
  RW_ASSIGN(Connection connection, reach(door, {}, {Hello::Purpose::kInquiry, lines, rank_, peer}, deadline));
  if (auto hops = connection.receive<std::vector<Hop>>(deadline)) return std::move(*hops);
  return make_error(RW_ERROR_UNAVAILABLE, "rank {} did not answer", peer);
}

void Switchboard::note_pledge(const Lines& lines, std::vector<int> survivors) {
  const std::lock_guard lock(mutex_);
  pledges_[lines.id()] = std::move(survivors);
}

void Switchboard::note_successor(const Lines& lines) {
  const std::lock_guard lock(mutex_);
  pledges_.erase(lines.id());
  superseded_.insert(lines.id());
}

Standing Switchboard::standing(std::uint64_t lines, int asker) {
  const bool is_open = find_lines(lines) != nullptr;
  const std::lock_guard lock(mutex_);
  if (superseded_.contains(lines)) return Standing::kMovedOn;
  if (is_open) return Standing::kPresent;
  // Our own start-up failed, but that of the ranks we had pledged to may not have.
  const auto pledge = pledges_.find(lines);
  return pledge == pledges_.end() || std::ranges::count(pledge->second, asker) != 0 ? Standing::kGone
                                                                                    : Standing::kSilent;
}

Standing Switchboard::ask_for_standing(const Address& door, int peer, std::uint64_t lines, Deadline deadline) const {
  // A process that is exiting may still take a connection, and drop it.
  for (; !deadline.passed(); std::this_thread::sleep_for(20ms)) {
    Result<Connection> connection = reach(door, {}, {Hello::Purpose::kStanding, lines, rank_, peer}, deadline);
    if (was_refused(connection.status())) return Standing::kRefused;
    if (const auto standing = connection.ok() ? connection->receive<Standing>(deadline) : std::nullopt)
      return *standing;
  }
  return Standing::kSilent;
}

}  // namespace rw
