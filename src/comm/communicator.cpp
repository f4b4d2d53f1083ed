#include "comm/communicator.hpp"

#include <sys/sysinfo.h>

#include <numeric>

#include "bootstrap/messages.hpp"
#include "bootstrap/rendezvous.hpp"
#include "comm/connections/job_context.hpp"
#include "comm/connections/network_link.hpp"
#include "comm/init/fabric.hpp"
#include "comm/init/notices.hpp"
#include "comm/init/shrink.hpp"
#include "transport/pass_files.hpp"
#include "transport/shm_link.hpp"
#include "util/port_setting.hpp"
#include "util/random.hpp"

namespace rw::comm {
namespace {

using namespace std::chrono_literals;

/// Most values fit here whole, so that one all-gather does.
struct ValueHead {
  std::uint64_t length = 0;
  std::array<char, 120> start{};
};

struct SplitChoice {
  int color = 0;
  int key = 0;
  std::uint64_t id = 0;  ///< Random. The first member's names the new communicator's connections.

  void fields(auto& archive) { archive(color, key, id); }
};

/// A rank with a bad setting still goes to the bootstrap, briefly, so that the others learn why it is not coming.
void tell_the_others(const rw_options& options, const Environment& environment, const Error& trouble) {
  constexpr Duration kMaxVisit = 2s;
  const auto finds_bootstrap = [&](const char* name) {
    constexpr std::array<std::string_view, 3> kNeeded = {"RANKWIRE_MASTER", "RANKWIRE_JOB_ID", "RANKWIRE_SECRET_FILE"};
    return std::find(kNeeded.begin(), kNeeded.end(), name) != kNeeded.end() ? environment(name) : std::nullopt;
  };
  rw_options reduced = RW_OPTIONS_INIT;
  reduced.master = options.master;
  reduced.job_id = options.job_id;
  reduced.secret_file = options.secret_file;
  const Result<Settings> settings = read_settings(&reduced, finds_bootstrap);
  const Result<bootstrap::Launch> launch =
      settings.ok() ? bootstrap::describe_job(options, *settings, environment) : settings.status();
  const Result<bootstrap::Key> key = launch.ok() ? bootstrap::Key::read(settings->secret_file) : launch.status();
  const PortRange ports = read_port_range(environment);
  if (key.ok())
    static_cast<void>(bootstrap::rendezvous(*launch, options.store, *key, kMaxVisit,
                                            init::cannot_start(launch->rank, trouble), ports));
}

Status check_fits_in_memory(std::size_t bytes) {
  struct sysinfo host {};
  const std::size_t total = ::sysinfo(&host) == 0 ? (host.totalram + host.totalswap) * host.mem_unit : SIZE_MAX / 2;
  if (bytes > total) return invalid_argument("bytes is {}; it must be at most this host's memory, {}", bytes, total);
  return {};
}

}  // namespace

Result<std::unique_ptr<Communicator>> Communicator::create(const rw_options* options, const Environment& environment,
                                                           int server_rank) {
  RW_ASSIGN(const rw_options given, current_options(options));
  Result<Settings> settings = read_settings(&given, environment);
  if (!settings.ok()) {
    tell_the_others(given, environment, settings.status().error());
    return settings.status();
  }
  RW_ASSIGN(bootstrap::Launch launch, bootstrap::describe_job(given, *settings, environment));
  launch.server_rank = server_rank;
  settings->ports.meeting = bootstrap::meeting_port(launch);
  RW_ASSIGN(const bootstrap::Key key, bootstrap::Key::read(settings->secret_file));
  return create(launch.rank, launch.size, *settings, [&] {
    return bootstrap::rendezvous(launch, given.store, key, settings->timeout, {}, settings->ports);
  });
}

Result<std::unique_ptr<Communicator>> Communicator::create(int rank, int size, const Settings& settings,
                                                           const Meet& meet) {
  // So that a pause does not count against the meeting. If it cannot run, start-up tells every rank why.
  const Result<std::shared_ptr<observer::Observer>> observer = observer::Observer::of_process();
  std::optional<observer::Observer::Meeting> meeting;
  if (observer.ok()) meeting.emplace(**observer, size);
  RW_ASSIGN(const auto bootstrap, meet());
  meeting.reset();
  RW_ASSIGN(init::CommSetup comm_setup, init::connect_job(*bootstrap, rank, size, settings, bootstrap->key()));
  return establish(std::move(comm_setup));
}

Result<std::unique_ptr<Communicator>> Communicator::establish(init::CommSetup comm_setup, std::string name) {
  const connections::JobContext& job = *comm_setup.job;
  if (job.plan->hosts() > 1) bootstrap::note_job_of_several_hosts();
  monitor::Monitor::Setup setup{comm_setup.rank, {}, job.settings.timeout, std::move(comm_setup.control), nullptr};
  std::vector<int> numbers;
  for (const int member : comm_setup.members) {
    setup.processes.push_back(job.processes[member]);
    numbers.push_back(job.numbers(member));
  }
  const bool is_whole = comm_setup.whole == nullptr;
  if (is_whole) comm_setup.whole = init::observe_job(comm_setup);
  if (is_whole && job.rank == 0) init::log_plan(job);
  comm_setup.whole->log_as_well(Log{job.settings.log}, job.settings.warn_after);
  comm_setup.whole->note(init::notices_of(*job.plan), job.rank == 0);
  setup.name = is_whole || !name.empty() ? std::move(name) : fmt::format("communicator {:04x}", job.id & 0xFFFF);
  setup.numbers = RankNumbers(std::move(numbers));
  setup.roster = comm_setup.whole->roster();
  setup.waits_for_late_ranks = job.settings.late == Late::kWarn;
  setup.mailbox = comm_setup.whole->mailbox(mix(job.id, comm_setup.pending->id()), comm_setup.rank);
  if (!job.plan->all_mapped(comm_setup.members))
    setup.network = connections::watch_routes(comm_setup.job, comm_setup.members, comm_setup.pending->id());
  RW_ASSIGN(auto monitor, monitor::Monitor::start(std::move(setup)));
  return std::make_unique<Communicator>(std::move(comm_setup), std::move(monitor), is_whole);
}

Communicator::Communicator(init::CommSetup comm_setup, std::unique_ptr<monitor::Monitor> monitor, bool is_whole)
    : self_{comm_setup.rank, static_cast<int>(comm_setup.members.size())},
      members_(std::move(comm_setup.members)),
      whole_(std::move(comm_setup.whole)),
      job_(std::move(comm_setup.job)),
      pending_(std::move(comm_setup.pending)),
      links_(std::move(comm_setup.links)),
      monitor_(std::move(monitor)),
      group_(*whole_, *monitor_, mix(job_->id, pending_->id()), is_whole),
      shared_(rank()),
      checker_(rank(), size()),
      scheduler_(self_, init::fabric_of(*job_, members_), shared_),
      engine_({rank(), std::move(comm_setup.peers), *monitor_, shared_, host::Tuning::of(plan(), members_, job_->rank)},
              settings().timeout) {
  log_event("joins");
}

Communicator::~Communicator() {
  log_event("leaves");
  for (const auto& connection_manager : forwarding_addresses_) connection_manager->stop_relaying_at_close();
  if (!engine_.shut_down()) {
    monitor_->fail({RW_ERROR_PEER_FAILED,
                    fmt::format("rank {} destroyed its communicator with calls unfinished", numbers()(rank())),
                    {rank()}});
  }
  // What we sent last may still be on its way to a peer that has yet to read it.
  const auto deadline = Deadline::after(settings().timeout);
  while (!monitor_->has_failed() && !deadline.passed()) {
    int late = -1;
    for (int peer = 0; peer < std::ssize(links_); ++peer) late = links_[peer]->drain() ? late : peer;
    if (late < 0) {
      monitor_->set_wait({});
      break;
    }
    monitor_->set_wait(wait_after_last_call(late));  // or our other communicators would take us for idle
    std::this_thread::sleep_for(1ms);
  }
  if (!monitor_->has_failed()) return;
  job_->connection_manager->stop_relaying(*pending_);
  if (job_->connection_manager.use_count() == 1) job_->connection_manager->stop_relaying_at_close();
}

void Communicator::log_event(const char* verb) const {
  const Log log{settings().log};
  if (!log.shows(LogLevel::kDebug)) return;
  const int own = whole_->rank();
  log.write(LogLevel::kDebug, fmt::format("rank {} ({}) {} {}, as number {} of {}{}", own,
                                          whole_->roster()->place_of(own), verb, monitor_->name(), rank(), size(),
                                          monitor_->has_failed() ? ", after: " + monitor_->failure().message : ""));
}

monitor::Wait Communicator::wait_after_last_call(int peer) const {
  const auto last = monitor_->log().find(monitor_->log().count());
  return {.peer = peer, .call = last ? last->call : monitor::Call{}, .is_blocking = true};
}

Result<std::vector<std::string>> Communicator::gather_bytes(algorithms::Collective collective, std::string_view own) {
  if (engine_.is_in_group()) return invalid_argument("it cannot be called inside a group");
  const auto run = [&](host::Task& task) {
    scheduler_.schedule(task);
    task.signature = task.signature.as(collective);
    return engine_.run(task);
  };
  ValueHead head{own.size()};
  own.remove_prefix(own.copy(head.start.data(), head.start.size()));
  std::vector<ValueHead> heads(size());
  host::Task for_heads;
  RW_TRY(checker_.all_gather(for_heads, &head, heads.data(), sizeof head, RW_U8));
  RW_TRY(run(for_heads));

  std::vector<std::string> values;
  std::vector<std::size_t> rest_bytes;
  for (const ValueHead& each : heads) {
    values.emplace_back(each.start.data(), std::min<std::size_t>(each.length, each.start.size()));
    rest_bytes.push_back(each.length - values.back().size());
  }
  std::string rests(std::reduce(rest_bytes.begin(), rest_bytes.end()), '\0');
  if (rests.empty()) return values;
  host::Task for_rests;
  RW_TRY(checker_.all_gather_v(for_rests, own.data(), rests.data(), rest_bytes.data(), nullptr, RW_U8));
  RW_TRY(run(for_rests));
  for (std::size_t peer = 0, start = 0; peer < values.size(); start += rest_bytes[peer++])
    values[peer].append(rests, start, rest_bytes[peer]);
  return values;
}

Result<std::optional<Communicator::Veto>> Communicator::vote(const Status& own, algorithms::Collective collective) {
  RW_ASSIGN(std::vector<Error> errors, gather(own.ok() ? Error() : own.error(), collective));
  // A rank that timed out was probably waiting for one that failed in some other way. One that can name others knows
  // most.
  const auto worst = std::ranges::max_element(errors, {}, [](const Error& error) {
    return std::tuple(error.code != RW_OK, error.code != RW_ERROR_TIMEOUT, !error.ranks.empty());
  });
  if (worst->code == RW_OK) return std::optional<Veto>();
  return std::optional(Veto{static_cast<int>(worst - errors.begin()), std::move(*worst)});
}

Status Communicator::agree(algorithms::Collective collective, const Status& own) {
  RW_ASSIGN(const std::optional<Veto> veto, vote(own, collective));
  if (!veto) return {};
  Error error = in_context(fmt::format("on rank {}: ", numbers()(veto->rank)), veto->error);
  error.message += monitor_->whereabouts({veto->rank});
  return error;
}

Result<std::unique_ptr<Communicator>> Communicator::split(int color, int key) {
  if (color < RW_SPLIT_NO_COLOR)
    return invalid_argument("color is {}; it must be 0 or more, or RW_SPLIT_NO_COLOR", color);
  RW_ASSIGN(const auto choices,
            gather(SplitChoice{color, key, digest_of(random_name())}, algorithms::Collective::kSplit));
  connections::Members members;
  for (int peer = 0; peer < size() && color != RW_SPLIT_NO_COLOR; ++peer) {
    if (choices[peer].color == color) members.push_back(peer);
  }
  std::stable_sort(members.begin(), members.end(), [&](int a, int b) { return choices[a].key < choices[b].key; });
  const std::uint64_t id = choices[members.empty() ? rank() : members[0]].id;
  for (int& member : members) member = members_[member];

  const auto count_ballots = [this](const Result<std::string>& own, Deadline) -> Result<std::vector<std::string>> {
    RW_ASSIGN(const auto ballots, gather(bootstrap::to_ballot(own), algorithms::Collective::kSplit));
    return bootstrap::tally(ballots);
  };
  const init::Voters voters{members_, count_ballots};
  Result<init::CommSetup> comm_setup = init::connect_group(*job_, voters, members, id);
  // Unless this communicator has failed, the error's ranks are the job's, and its text already says who they are.
  if (!comm_setup.ok())
    return monitor_->has_failed() ? comm_setup.status()
                                  : Error{comm_setup.status().code(), comm_setup.status().message()};
  ++splits_;
  whole_->note(init::notices_of(*comm_setup->job->plan), rank() == 0);
  if (members.empty()) return std::unique_ptr<Communicator>();
  comm_setup->whole = whole_;
  RW_ASSIGN(auto child,
            establish(std::move(*comm_setup), fmt::format("{}/split{}/color{}", monitor_->name(), splits_, color)));
  child->forwarding_addresses_ = forwarding_addresses_;
  return child;
}

Result<std::unique_ptr<Communicator>> Communicator::shrink(std::span<const int> excluded) {
  if (job_->connection_manager->state(pending_->id(), job_->rank) == connections::PeerState::kMovedOn)
    return invalid_argument("comm has been shrunk already");
  monitor_->fail({RW_ERROR_ABORTED, fmt::format("rank {} called rw_comm_shrink", numbers()(rank()))});
  job_->connection_manager->stop_relaying(*pending_);
  RW_ASSIGN(init::Survivors survivors, init::find_survivors({*job_, members_, rank(), *pending_, *monitor_}, excluded));
  const std::vector<int>& ranks = survivors.ranks;
  const int new_rank = static_cast<int>(std::find(ranks.begin(), ranks.end(), rank()) - ranks.begin());
  Result<init::CommSetup> comm_setup =
      init::connect_job(*survivors.bootstrap, new_rank, static_cast<int>(ranks.size()), settings(),
                        job_->connection_manager->key(), init::Former{*job_, *monitor_});
  if (!comm_setup.ok()) return init::in_former_numbers(comm_setup.status().error(), ranks, numbers());
  RW_ASSIGN(auto successor, establish(std::move(*comm_setup)));
  monitor_->announce_successor(successor->job_->id);
  job_->connection_manager->note_successor(*pending_);
  successor->former_ranks_ = ranks;
  successor->forwarding_addresses_ = forwarding_addresses_;
  if (survivors.may_have_latecomers) successor->forwarding_addresses_.push_back(job_->connection_manager);
  return successor;
}

Result<connections::RailOutcome> Communicator::time_rail(const connections::RailOrder& order) {
  const std::shared_ptr<connections::PendingConnections> pending =
      job_->connection_manager->open_pending(mix(~pending_->id(), order.serial), connections::kRailTrialArenaBytes);
  RW_TRY(agree(algorithms::Collective::kBarrier, {}));
  const connections::RailOutcome outcome =
      order.hop ? connections::run_rail_trial(*job_, pending, *monitor_, *order.hop) : connections::RailOutcome{};
  if (monitor_->has_failed()) return monitor_->failure();
  return outcome;
}

Result<std::vector<int>> Communicator::read_ranks(const int* ranks, int count, const char* name) const {
  if (count < 0 || (count > 0 && ranks == nullptr))
    return invalid_argument("{} is NULL, or its count is negative", name);
  for (const int each : std::span(ranks, count)) {
    if (each < 0 || each >= size())
      return invalid_argument("{} has {}; ranks are from 0 to {}", name, each, size() - 1);
  }
  return std::vector(ranks, ranks + count);
}

const plan::Route& Communicator::route(int peer) const {
  const std::lock_guard lock(routes_mutex_);
  if (routes_.contains(peer)) return routes_[peer];
  plan::Route& route = routes_[peer] = plan().route(job_->rank, members_[peer]);
  if (route.nic_writes_slots && !links_[peer]->may_place()) {
    route.reason +=
        "; one of them could lock no more memory, or has too many links or rails, so bytes go through small rings, "
        "with one more copy";
  }
  return route;
}

Result<void*> Communicator::alloc(std::size_t bytes) {
  host::SharedBuffer buffer{monitor_->log().count() + 1, std::vector<Mapping>(size())};
  Fd file;
  const auto create = [&]() -> Status {
    RW_TRY(check_fits_in_memory(bytes));
    RW_ASSIGN(file, create_shared_file("rankwire-buffer", std::max<std::size_t>(bytes, 1)));
    RW_ASSIGN(buffer.of_rank[rank()], Mapping::of_revocable_file(file));
    buffer.registration = transport::Registration({buffer.of_rank[rank()].data(), buffer.of_rank[rank()].size()});
    return {};
  };
  RW_TRY(agree(algorithms::Collective::kAlloc, create()));
  RW_TRY(agree(algorithms::Collective::kAlloc, map_peers_files(file, buffer.of_rank)));
  return shared_.add(std::move(buffer));
}

Result<std::vector<Mapping>> Communicator::map_files(const Fd& own, algorithms::Collective collective) {
  std::vector<Mapping> of_rank(size());
  const auto map = [&]() -> Status {
    RW_TRY(map_peers_files(own, of_rank));
    RW_ASSIGN(of_rank[rank()], Mapping::of_shared_file(own));
    return {};
  };
  RW_TRY(agree(collective, map()));
  return of_rank;
}

Result<std::vector<Communicator::ProxyLink>> Communicator::open_proxy_links(std::span<const int> peers,
                                                                            std::size_t arena_bytes) {
  constexpr algorithms::Collective kCall = algorithms::Collective::kStartGpus;
  const auto pending = job_->connection_manager->open_pending(pending_->id(), arena_bytes, ++proxy_link_sets_);
  std::vector<int> job_peers;
  for (const int peer : peers) job_peers.push_back(members_[peer]);
  RW_TRY(agree(kCall, {}));
  RW_TRY(agree(kCall, connections::call_lower_ranks(*job_, pending, job_peers)));

  std::vector<ProxyLink> links(size());
  const auto take = [&]() -> Status {
    for (const int peer : peers) {
      RW_ASSIGN(links[peer].link, connections::take_link(*job_, *pending, members_[peer]));
      RW_ASSIGN(links[peer].arena_owner, pending->arena(members_[peer]));
    }
    return {};
  };
  RW_TRY(agree(kCall, take()));
  return links;
}

Status Communicator::map_peers_files(const Fd& own_file, std::vector<Mapping>& of_rank) {
  std::vector<transport::Handover> handovers(size());
  for (int peer = 0; peer < size(); ++peer) {
    const auto* link = dynamic_cast<const transport::ShmLink*>(links_[peer].get());
    if (link != nullptr && peer != rank()) handovers[peer] = {&link->socket(), &own_file, true};
  }
  host::Watchdog watchdog(rank(), *monitor_, settings().timeout);
  while (!transport::pass_files(handovers, Deadline::after(20ms)) && !monitor_->has_failed()) {
    const auto late = std::ranges::find_if(handovers, &transport::Handover::is_pending) - handovers.begin();
    watchdog.note_stall(wait_after_last_call(static_cast<int>(late)), *links_[late]);
  }
  watchdog.note_end_of_wait();
  for (int peer = 0; peer < size(); ++peer) {
    RW_TRY(handovers[peer].failure);
    if (!handovers[peer].received) continue;
    RW_ASSIGN(of_rank[peer], Mapping::of_shared_file(handovers[peer].received));
  }
  return {};
}

Status Communicator::free(void* buffer) { return buffer != nullptr ? shared_.remove(buffer) : Status(); }

}  // namespace rw::comm
