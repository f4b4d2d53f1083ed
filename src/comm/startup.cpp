#include "comm/startup.hpp"

#include <numeric>

#include "base/random.hpp"
#include "comm/connector.hpp"
#include "comm/own_facts.hpp"
#include "control/process_waits.hpp"
#include "transport/pass_files.hpp"

namespace rw {
namespace {

struct Introduction {
  std::uint64_t station_digest = 0;
  std::vector<int> cpus;
  std::vector<std::string> settings;
  std::string token;  ///< Rank 0's becomes the job's.
  std::uint64_t process = 0;

  void fields(auto& archive) { archive(station_digest, cpus, settings, token, process); }
};

struct Readiness {
  std::uint64_t plan_digest = 0;
  Doors doors;

  void fields(auto& archive) { archive(plan_digest, doors); }
};

class Startup {
 public:
  Startup(Site site, const Electorate& electorate)
      : site_(std::move(site)), electorate_(electorate), deadline_(Deadline::after(site_.settings.timeout)) {}

  /// Fills in the site, which so far has only its rank and settings.
  Status introduce(const Station& station, const Key& key) {
    const Settings& settings = site_.settings;
    RW_ASSIGN(const auto all, vote<Introduction>(Introduction{digest_of(encode(station)), allowed_cpus(),
                                                              agreed_settings(settings), random_name(), process_id()}));
    RW_TRY(compare_settings(all));

    PlanInputs inputs{{}, {}, settings.transport, settings.fallback};
    std::map<std::uint64_t, int> stations;
    bool is_first_of_station = false;
    for (const Introduction& introduction : all) {
      const auto [entry, is_new] = stations.try_emplace(introduction.station_digest, stations.size());
      if (std::ssize(inputs.ranks) == site_.rank) is_first_of_station = is_new;
      inputs.ranks.push_back({entry->second, introduction.cpus});
      site_.processes.push_back(introduction.process);
    }
    // A station's facts are long, so only its first rank sends them.
    auto switchboard = Switchboard::open(site_.rank, key.with(all[0].token), settings.timeout);
    const auto own = is_first_of_station ? std::optional(station) : std::nullopt;
    RW_ASSIGN(auto facts, vote(switchboard.ok() ? Result(own) : switchboard.status()));
    for (std::optional<Station>& described : facts) {
      if (described) inputs.stations.push_back(std::move(*described));
    }
    site_.switchboard = std::move(*switchboard);
    site_.doors.resize(all.size());
    RW_ASSIGN(site_.plan, Plan::make(std::move(inputs)));
    return {};
  }

  /// Each pass strikes out a link or succeeds, and a plan with no route left for some pair is refused.
  Result<Wiring> connect(const Members& members, std::uint64_t id) {
    for (std::uint64_t pass = 0;; ++pass) {
      Connector connector(site_, members, mix(id, pass), deadline_);
      const Result<std::vector<Strike>> failed = try_plan(connector);
      if (failed.ok() && failed->empty()) return connector.finish();
      RW_TRY(failed.status());
      // A rank that could not answer its calls has made its links look dead.
      const Status trouble = site_.switchboard->trouble();
      RW_TRY(vote(trouble.ok() ? Result(true) : trouble).status());
      PlanInputs inputs = site_.plan->inputs();
      inputs.strikes.insert(inputs.strikes.end(), failed->begin(), failed->end());
      RW_ASSIGN(site_.plan, Plan::make(std::move(inputs)));
    }
  }

  Site& site() { return site_; }

 private:
  /// The links that failed, in any rank's eyes, at the first stage where any did.
  Result<std::vector<Strike>> try_plan(Connector& connector) {
    const Result<Doors> doors = site_.switchboard->open_doors(*site_.plan);
    const Result<Readiness> own = doors.ok() ? Result(Readiness{site_.plan->digest(), *doors}) : doors.status();
    RW_ASSIGN(const auto ready, deadline_.passed() ? cast<Readiness>(out_of_time()) : vote(own));
    for (std::size_t voter = 0; voter < ready.size(); ++voter) {
      const std::vector<int> pair = {electorate_.ranks[0], electorate_.ranks[voter]};
      if (ready[voter].plan_digest != ready[0].plan_digest) {
        return Error{RW_ERROR_MISMATCH, fmt::format("{} made different plans from the same facts", name_ranks(pair)),
                     pair};
      }
      site_.doors[pair[1]] = ready[voter].doors;
    }

    RW_ASSIGN(std::vector<Strike> failed, vote_on_links(connector.call()));
    if (!failed.empty()) return failed;
    RW_ASSIGN(failed, vote_on_links(connector.link_and_send_probes()));
    if (!failed.empty()) return failed;
    return vote_on_links(connector.check_probes());
  }

  Error out_of_time() const {
    const std::vector<DeadLink>& dead = site_.plan->dead_links();
    Error error = make_error(RW_ERROR_TIMEOUT, "start-up timed out after {:g} s", to_seconds(site_.settings.timeout));
    if (dead.empty()) return error;
    const auto [low, high] = std::minmax(dead.back().hop.from, dead.back().hop.to);
    return {error.code, error.message + "; " + site_.plan->describe(dead.back()), {low, high}};
  }

  Result<std::vector<Strike>> vote_on_links(const Result<std::vector<Strike>>& own) {
    RW_ASSIGN(const auto of_rank, vote(own));
    std::vector<Strike> all;
    for (const std::vector<Strike>& strikes : of_rank) all.insert(all.end(), strikes.begin(), strikes.end());
    std::ranges::stable_partition(all, [](const Strike& strike) { return strike.cause != kHungUpInHandover; });
    return all;
  }

  template <class T>
  Result<std::vector<T>> vote(const Result<T>& own) {
    return cast<T>(own.ok() ? Result(encode(*own)) : blame(own.status().error()));
  }

  template <class T>
  Result<std::vector<T>> cast(const Result<std::string>& ballot) {
    RW_ASSIGN(const std::vector<std::string> ballots, electorate_.vote(ballot, deadline_));
    std::vector<T> all;
    for (const std::string& bytes : ballots) {
      std::optional<T> value = decode<T>(bytes);
      if (!value) return make_error(RW_ERROR_LINK, "rank {} cast a malformed vote", electorate_.ranks[all.size()]);
      all.push_back(std::move(*value));
    }
    return all;
  }

  /// A call brings back the trouble of the rank that was called.
  Error blame(const Error& error) const {
    return cannot_start(error.ranks.empty() ? site_.rank : error.ranks[0], error);
  }

  static Status compare_settings(const std::vector<Introduction>& all) {
    const std::vector<std::string>& first = all[0].settings;
    for (int peer = 1; peer < std::ssize(all); ++peer) {
      const auto [ours, theirs] =
          std::mismatch(first.begin(), first.end(), all[peer].settings.begin(), all[peer].settings.end());
      if (ours == first.end() || theirs == all[peer].settings.end()) continue;
      return Error{RW_ERROR_MISMATCH,
                   fmt::format("ranks disagree on a setting: rank 0 has {} and rank {} has {}", *ours, peer, *theirs),
                   {0, peer}};
    }
    return {};
  }

  Site site_;
  const Electorate& electorate_;
  Deadline deadline_;
};

}  // namespace

Error cannot_start(int rank, const Error& cause) {
  return {cause.code, fmt::format("rank {} cannot start: {}", rank, cause.message), {rank}};
}

Result<Wiring> wire_up_job(Meeting& meeting, int rank, int size, const Settings& settings, const Key& key) {
  Electorate everyone{Members(size), [&](const Result<std::string>& ballot, Deadline deadline) {
                        return meeting.vote(ballot, deadline);
                      }};
  std::iota(everyone.ranks.begin(), everyone.ranks.end(), 0);
  Startup startup({rank, settings}, everyone);
  RW_TRY(startup.introduce(own_station(meeting.own_ip(), settings), key));
  Result<Wiring> wiring = startup.connect(everyone.ranks, 0);
  if (!wiring.ok()) startup.site().switchboard->stop_relaying_at_close();
  return wiring;
}

Result<Wiring> wire_up_group(Site site, const Electorate& electorate, const Members& members, std::uint64_t id) {
  return Startup(std::move(site), electorate).connect(members, id);
}

}  // namespace rw
