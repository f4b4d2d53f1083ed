#include "monitor/monitor.hpp"

#include <sys/eventfd.h>

#include <functional>

#include "monitor/process_waits.hpp"
#include "util/thread.hpp"

namespace rw::monitor {
namespace {

/// Up to here every rank is a neighbour of every other.
constexpr int kMaxFullyConnected = 32;

/// A mismatch is found within two of these. A rank with no news sends nothing within its host.
constexpr auto kHeartbeatInterval = std::chrono::milliseconds(100);

/// How soon a neighbour whose socket had no room is tried again.
constexpr auto kRelayInterval = std::chrono::milliseconds(5);

/// How long the ranks have to answer once a link has broken.
constexpr auto kInquest = std::chrono::seconds(1);

/// Ranks reach their deadlines together. Within this time they share a roll call, or the answers would swamp them.
constexpr auto kSharedRollCall = std::chrono::milliseconds(500);

/// How long the ranks ask each other for the answers to a roll call, and how often while they learn nothing.
constexpr auto kGossipFor = std::chrono::seconds(2);
constexpr auto kGossipInterval = std::chrono::milliseconds(10);
constexpr auto kGossipTimeout = std::chrono::milliseconds(50);

/// More than a rank that only sends can run ahead of its receiver.
constexpr std::uint64_t kCallsPerHeartbeat = 24;

}  // namespace

struct Monitor::Message {
  enum class Kind : std::uint8_t {
    kHeartbeat,
    kRelayedHeartbeat,
    kRollCall,
    kFailure,
    kSuccessor,
    kPledgeToYou,
    kPledgeElsewhere,
    kQuestion,  ///< For the answers to the roll call that are not `known`.
    kAnswers,
    kLastAnswers
  };

  Kind kind = Kind::kHeartbeat;
  Heartbeat heartbeat = {};
  std::uint64_t roll_call = 0;
  Error failure = {};
  Gossip::Ranks known = {};
  std::vector<Heartbeat> answers = {};

  void fields(auto& archive) { archive(kind, heartbeat, roll_call, failure, known, answers); }
};

std::vector<int> Monitor::neighbours(int rank, int size) {
  std::set<int> ranks;
  for (int distance = 1; distance < size; distance = size <= kMaxFullyConnected ? distance + 1 : distance * 2) {
    ranks.insert({(rank + distance) % size, (rank - distance + size) % size});
  }
  return {ranks.begin(), ranks.end()};
}

Result<std::unique_ptr<Monitor>> Monitor::start(Setup setup) {
  Fd wake(::eventfd(0, EFD_CLOEXEC));
  if (!wake) return system_error("create an event descriptor");
  return std::make_unique<Monitor>(std::move(setup), std::move(wake));
}

Monitor::Monitor(Setup setup, Fd wake)
    : rank_(setup.rank),
      processes_(std::move(setup.processes)),
      timeout_(setup.timeout),
      network_(std::move(setup.network)),
      wake_(std::move(wake)),
      neighbours_(std::move(setup.neighbours)),
      roll_(processes_.size()),
      gossip_(rank_, static_cast<int>(processes_.size())) {
  for (auto& [rank, neighbour] : neighbours_) neighbour.start_listening();
  thread_ = start_thread("rw-monitor", [this] { run(); });
}

Monitor::~Monitor() {
  note_blocked(this, std::nullopt);
  set_gpu_progress({.reached = gpu_.reached});
  {
    const std::lock_guard lock(mutex_);
    is_leaving_ = true;
    send_heartbeat(false);
  }
  ::eventfd_write(wake_.get(), 1);
  thread_.join();
  const auto deadline = Deadline::after(kHeartbeatInterval);
  for (auto& [rank, neighbour] : neighbours_) neighbour.flush(deadline);
}

void Monitor::fail(Error error) {
  const std::lock_guard lock(mutex_);
  record_failure(std::move(error));
}

void Monitor::record_refusal(std::string reason) {
  const std::lock_guard lock(mutex_);
  refusal_ = std::move(reason);
  log_.record(Signature::of(algorithms::Collective::kRefused, 0, RW_U8));
}

void Monitor::set_wait(const Wait& wait) {
  note_blocked(this, wait.occupies_caller() ? std::optional(processes_[wait.peer]) : std::nullopt);
  const std::lock_guard lock(mutex_);
  wait_ = wait;
  wait_is_news_ = true;
}

void Monitor::set_gpu_progress(const GpuProgress& progress) {
  const std::lock_guard lock(mutex_);
  gpu_ = progress;
  wait_is_news_ = true;
  note_blocked_on_gpu();
}

/// A process whose GPU waits soon waits too, so for every communicator, this one included, it is blocked elsewhere.
void Monitor::note_blocked_on_gpu() const {
  const auto wait = std::ranges::find(gpu_.waits, false, &GpuWait::is_independent);
  if (wait == gpu_.waits.end()) return note_blocked(&gpu_, std::nullopt);
  if (!wait->peers.empty()) return note_blocked(&gpu_, processes_[wait->peers.front()]);
  const auto absent = std::ranges::find_if(
      neighbours_, [&](const auto& neighbour) { return !has_joined(roll_[neighbour.first].heartbeat, *wait); });
  note_blocked(&gpu_, absent != neighbours_.end() ? processes_[absent->first] : 0);
}

void Monitor::call_roll() {
  const std::lock_guard lock(mutex_);
  start_roll_call();
}

void Monitor::start_roll_call() {
  const bool joins_latest = !latest_roll_call_ends_.passed();
  for (int rank = 0; rank < std::ssize(roll_); ++rank) roll_[rank].answered = joins_latest && gossip_.has(rank);
  std::vector<int> departed;
  for (const RollEntry& entry : roll_) {
    if (entry.heartbeat.has_left) departed.push_back(entry.heartbeat.rank);
  }
  if (network_) network_->ask_outside_relays(departed);
  if (!joins_latest) open_roll_call(roll_calls_ + 1);
  answer_roll();
}

void Monitor::open_roll_call(std::uint64_t number) {
  roll_calls_ = number;
  latest_roll_call_ends_ = Deadline::after(std::min<Duration>(kSharedRollCall, timeout_ / 8));
  gossip_.restart();
  gossip_ends_ = Deadline::after(kGossipFor);
  next_question_ = Deadline::after({});
  tell_neighbours({.kind = Message::Kind::kRollCall, .roll_call = roll_calls_});
}

void Monitor::time_out(Duration timeout) {
  const std::lock_guard lock(mutex_);
  if (network_) cuts_ = network_->cuts();
  roll_[rank_] = {own_heartbeat(), true};
  record_failure(blame(rank_, roll_, timeout));
}

void Monitor::time_out(const GpuWait& wait, Duration timeout) {
  const std::lock_guard lock(mutex_);
  if (network_) cuts_ = network_->cuts();
  roll_[rank_] = {own_heartbeat(), true};
  record_failure(blame_gpu(rank_, wait, roll_, timeout));
}

void Monitor::announce_unmapped() {
  const std::lock_guard lock(mutex_);
  has_unmapped_ = true;
  send_heartbeat(false);
}

bool Monitor::has_unmapped(int rank) {
  const std::lock_guard lock(mutex_);
  return roll_[rank].heartbeat.has_unmapped || roll_[rank].heartbeat.has_left;
}

bool Monitor::has_left(int rank) {
  const std::lock_guard lock(mutex_);
  return roll_[rank].heartbeat.has_left;
}

bool Monitor::is_connected_to(int rank) {
  const std::lock_guard lock(mutex_);
  const auto found = neighbours_.find(rank);
  return found != neighbours_.end() && found->second.is_connected();
}

std::vector<int> Monitor::exits() {
  const std::lock_guard lock(mutex_);
  std::vector<int> ranks;
  for (const auto& [rank, neighbour] : neighbours_) {
    const bool is_gone = roll_[rank].heartbeat.has_left || neighbour.has_hung_up_while_heard();
    if (is_gone && !pledged_elsewhere_.contains(rank)) ranks.push_back(rank);
  }
  return ranks;
}

void Monitor::pledge(std::span<const int> survivors) {
  const std::lock_guard lock(mutex_);
  for (auto& [rank, neighbour] : neighbours_) {
    const bool survives = std::ranges::binary_search(survivors, rank);
    neighbour.send(encode(Message{.kind = survives ? Message::Kind::kPledgeToYou : Message::Kind::kPledgeElsewhere}));
  }
}

bool Monitor::has_pledged_elsewhere(int rank) {
  const std::lock_guard lock(mutex_);
  return pledged_elsewhere_.contains(rank);
}

void Monitor::announce_successor() {
  const std::lock_guard lock(mutex_);
  tell_neighbours({.kind = Message::Kind::kSuccessor});
}

bool Monitor::has_heard_of_successor() {
  const std::lock_guard lock(mutex_);
  // When a stopped process resumes, the caller's thread may run before the monitor's does.
  for (auto& [rank, neighbour] : neighbours_) hear_all(rank, neighbour);
  return has_successor_;
}

void Monitor::run() {
  std::vector<pollfd> events;
  auto next_heartbeat = Deadline::after(kHeartbeatInterval);
  auto sign_of_life_due = next_heartbeat;
  std::unique_lock lock(mutex_);
  const bool must_be_heard = std::ranges::any_of(neighbours_, [](auto& any) { return any.second.needs_heartbeats(); });
  while (!is_leaving_) {
    bool has_more_to_relay = false;
    for (auto& [rank, neighbour] : neighbours_) has_more_to_relay |= neighbour.relay_more();
    events.clear();
    for (const auto& [rank, neighbour] : neighbours_) std::ranges::copy(neighbour.events(), std::back_inserter(events));
    events.push_back({wake_.get(), POLLIN, 0});
    Deadline wake = has_more_to_relay ? next_heartbeat.at_most(kRelayInterval) : next_heartbeat;
    if (gossips()) wake = wake.at_most(next_question_.left());
    lock.unlock();
    wait_for(events, wake);
    lock.lock();

    auto event = events.begin();
    for (auto& [rank, neighbour] : neighbours_) {
      const bool has_news = event[0].revents != 0 || event[1].revents != 0;
      event += 2;
      if (!has_news) continue;
      neighbour.tend_outlet();
      hear_all(rank, neighbour);
    }
    if (gossips() && next_question_.passed()) ask_for_answers();
    if (next_heartbeat.passed()) {
      if (!gpu_.waits.empty()) note_blocked_on_gpu();
      const bool is_awaited = std::ranges::any_of(neighbours_, [](auto& any) { return any.second.awaits_heartbeat(); });
      if (wait_is_news_ || log_.count() != calls_told_ || is_awaited || (must_be_heard && sign_of_life_due.passed())) {
        send_heartbeat(false);
        sign_of_life_due = Deadline::after(Neighbour::kMaxHeartbeatInterval - kHeartbeatInterval / 2);
      }
      if (network_ && !has_failed() && !is_leaving_) look_for_broken_link();
      next_heartbeat = Deadline::after(kHeartbeatInterval);
    }
    if (!has_failed() && !is_leaving_) judge();
  }
}

void Monitor::hear_all(int rank, Neighbour& neighbour) {
  while (auto message = neighbour.receive<Message>()) hear(rank, std::move(*message));
}

void Monitor::hear(int neighbour, Message message) {
  const auto is_rank = [&](int rank) { return rank >= 0 && rank < std::ssize(roll_); };
  if (message.kind == Message::Kind::kFailure) {
    std::erase_if(message.failure.ranks, std::not_fn(is_rank));
    if (message.failure.code != RW_OK) record_failure(std::move(message.failure));
  } else if (message.kind == Message::Kind::kSuccessor) {
    if (!std::exchange(has_successor_, true)) tell_neighbours(message, neighbour);
  } else if (message.kind == Message::Kind::kPledgeToYou) {
    pledged_elsewhere_.erase(neighbour);
  } else if (message.kind == Message::Kind::kPledgeElsewhere) {
    pledged_elsewhere_.insert(neighbour);
  } else if (message.kind == Message::Kind::kRollCall) {
    if (message.roll_call <= roll_calls_) return;
    open_roll_call(message.roll_call);
    answer_roll();
  } else if (message.kind == Message::Kind::kQuestion) {
    tell_answers(neighbour, message.known);
  } else if (message.kind == Message::Kind::kAnswers || message.kind == Message::Kind::kLastAnswers) {
    if (message.roll_call != roll_calls_) return;
    bool has_learnt = false;
    for (const Heartbeat& answer : message.answers) has_learnt |= note_heartbeat(answer, false);
    if (message.kind == Message::Kind::kLastAnswers && neighbour == asked_)
      next_question_ = Deadline::after(has_learnt ? Duration() : kGossipInterval);
  } else if (note_heartbeat(message.heartbeat, message.kind == Message::Kind::kHeartbeat)) {
    if (message.kind == Message::Kind::kRelayedHeartbeat) tell_neighbours(message, neighbour);
  }
}

/// False if it is no news. A heartbeat that has been passed on lacks the calls, so its original still counts.
bool Monitor::note_heartbeat(const Heartbeat& heartbeat, bool is_first_hand) {
  const bool names_ranks =
      heartbeat.rank >= 0 && heartbeat.rank != rank_ &&
      std::max({heartbeat.rank, heartbeat.wait.peer, heartbeat.waits_elsewhere_for}) < std::ssize(roll_);
  if (!names_ranks || heartbeat.version + (is_first_hand ? 1 : 0) <= roll_[heartbeat.rank].heartbeat.version)
    return false;
  gossip_.add(heartbeat.rank);
  roll_[heartbeat.rank] = {heartbeat, true};
  return true;
}

bool Monitor::gossips() const {
  return std::ssize(roll_) > kMaxFullyConnected && !gossip_.is_complete() && !gossip_ends_.passed() && !has_failed();
}

void Monitor::ask_for_answers() {
  const std::optional<int> partner =
      gossip_.next_partner([&](int rank) { return neighbours_.contains(rank) && neighbours_.at(rank).is_connected(); });
  next_question_ = Deadline::after(partner ? kGossipTimeout : kGossipInterval);
  if (!partner) return;
  asked_ = *partner;
  neighbours_.at(asked_).relay(encode(Message{.kind = Message::Kind::kQuestion, .known = gossip_.heard()}));
}

void Monitor::tell_answers(int neighbour, const Gossip::Ranks& known) {
  Message message{.kind = Message::Kind::kAnswers, .roll_call = roll_calls_};
  for (const int rank : gossip_.news_for(known)) {
    if (message.answers.size() == Gossip::kAnswersPerMessage) {
      neighbours_.at(neighbour).relay(encode(message));
      message.answers.clear();
    }
    message.answers.emplace_back(rank == rank_ ? own_heartbeat() : roll_[rank].heartbeat).latest_calls.clear();
  }
  message.kind = Message::Kind::kLastAnswers;
  neighbours_.at(neighbour).relay(encode(message));
}

void Monitor::judge() {
  std::vector<int> dead;
  std::optional<int> cut_off;
  for (const auto& [rank, neighbour] : neighbours_) {
    if (roll_[rank].heartbeat.has_left) continue;
    if (neighbour.has_hung_up()) dead.push_back(rank);
    if (neighbour.is_broken()) cut_off = rank;
  }
  if (!dead.empty()) {
    return record_failure({RW_ERROR_PEER_FAILED,
                           fmt::format("{} died, or exited without calling rw_comm_destroy", name_ranks(dead)), dead});
  }
  if (cut_off) {
    const std::vector ends = {std::min(rank_, *cut_off), std::max(rank_, *cut_off)};
    return record_failure({RW_ERROR_LINK,
                           fmt::format("the connection between {} was reset; a router or firewall that does so cannot "
                                       "be told from a host that has restarted",
                                       name_ranks(ends)),
                           ends});
  }
  const Heartbeat own = own_heartbeat();
  std::optional<Error> verdict = compare(own, log_, own);
  for (auto entry = neighbours_.begin(); entry != neighbours_.end() && !verdict; ++entry) {
    if (const Heartbeat& peer = roll_[entry->first].heartbeat; peer.version != 0) verdict = compare(own, log_, peer);
  }
  if (verdict) record_failure(std::move(*verdict));
}

void Monitor::look_for_broken_link() {
  if (!inquest_ends_ && network_->has_broken_link()) {
    inquest_ends_ = Deadline::after(kInquest);
    start_roll_call();
  } else if (inquest_ends_ && inquest_ends_->passed()) {
    inquest_ends_.reset();
    cuts_ = network_->cuts();
    roll_[rank_] = {own_heartbeat(), true};
    if (std::optional<Error> error = blame_cuts(roll_)) record_failure(std::move(*error));
  }
}

Heartbeat Monitor::own_heartbeat() const {
  return {rank_,    version_, is_leaving_, log_.count(), {}, wait_, rank_awaited_elsewhere(),
          refusal_, cuts_,    gpu_,        has_unmapped_};
}

int Monitor::rank_awaited_elsewhere() const {
  // With several ranks in one process, a blocked thread may be any of them.
  const auto ranks_in = [&](std::uint64_t process) {
    return std::count(processes_.begin(), processes_.end(), process);
  };
  const std::optional<std::uint64_t> process = blocked_elsewhere_on(this);
  if (!process || ranks_in(processes_[rank_]) > 1) return Heartbeat::kNobody;
  if (ranks_in(*process) != 1) return Heartbeat::kOutsider;
  return static_cast<int>(std::find(processes_.begin(), processes_.end(), *process) - processes_.begin());
}

void Monitor::send_heartbeat(bool is_relayed) {
  ++version_;
  Message message{.heartbeat = own_heartbeat()};
  if (is_relayed) {
    message.kind = Message::Kind::kRelayedHeartbeat;
    calls_told_ = 0;  // kept small for relaying, so the neighbours still need our calls
  } else {
    message.heartbeat.latest_calls = log_.latest(kCallsPerHeartbeat);
    calls_told_ = message.heartbeat.calls;
  }
  wait_is_news_ = false;
  tell_neighbours(message);
}

void Monitor::answer_roll() {
  const auto tells_of_cut = [](const RollEntry& entry) { return entry.answered && !entry.heartbeat.cuts.empty(); };
  const bool has_told_of_no_cut = gossip_.has(rank_) && cuts_.empty() && std::ranges::none_of(roll_, tells_of_cut);
  if (network_) cuts_ = network_->cuts();
  // Between hosts, the direct connection may be missing, or on the very cable that is cut. A large job gossips instead,
  // but nobody asks twice for a rank's answer, and the second may be the first to tell of a cut.
  send_heartbeat(network_ && (std::ssize(roll_) <= kMaxFullyConnected || (has_told_of_no_cut && !cuts_.empty())));
  gossip_.add(rank_);
}

void Monitor::tell_neighbours(const Message& message, int except) {
  const std::string bytes = encode(message);
  for (auto& [rank, neighbour] : neighbours_) {
    if (rank == except) continue;
    if (message.kind == Message::Kind::kRelayedHeartbeat) {
      neighbour.relay(bytes);
    } else if (message.kind == Message::Kind::kHeartbeat && !is_leaving_) {
      neighbour.send_heartbeat(bytes);
    } else {
      neighbour.send(bytes);
    }
  }
}

void Monitor::record_failure(Error error) {
  if (has_failed()) return;
  failure_ = std::move(error);
  // The neighbours first: the application may exit as soon as it sees the flag.
  tell_neighbours({.kind = Message::Kind::kFailure, .failure = failure_});
  has_failed_.store(true, std::memory_order_release);
}

}  // namespace rw::monitor
