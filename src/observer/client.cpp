#include "observer/client.hpp"

#include <fstream>
#include <future>
#include <map>
#include <set>
#include <sstream>

#include "bootstrap/handshake.hpp"
#include "observer/endpoint.hpp"
#include "util/text.hpp"

namespace rw::observer {
namespace {

using namespace std::chrono_literals;

constexpr Duration kMaxQuery = 1850ms;
constexpr Duration kGreetingHere = 600ms;
constexpr Duration kGreetingElsewhere = 250ms;

struct LocalRank {
  std::uint64_t job;
  int rank;
  int size;
  int card;
  int pid;
  bootstrap::Connection connection;
};

std::string contents_of(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

std::map<std::uint64_t, std::vector<LocalRank>> find_local_ranks() {
  const std::string prefix = Endpoint::prefix_of_own_user();
  std::set<std::string> names;
  std::ifstream sockets("/proc/net/unix");
  for (std::string line; std::getline(sockets, line);) {
    if (const std::size_t at = line.find(' ' + prefix); at != std::string::npos) names.insert(line.substr(at + 1));
  }
  std::map<std::uint64_t, std::vector<LocalRank>> jobs;
  for (const std::string& name : names) {
    std::vector<std::string_view> parts = split(std::string_view(name).substr(prefix.size()), '/');
    parts.resize(4);
    const std::optional<std::uint64_t> job = parse_number<std::uint64_t>(parts[0]);
    const auto number = [&](std::size_t part) { return parse_number<int>(parts[part]).value_or(-1); };
    // Anyone can take such a name, but only this user's socket lets us connect.
    Result<Socket> socket = Socket::connect({name}, Deadline::after({}));
    if (!job || number(1) < 0 || number(1) >= number(2) || !socket.ok()) continue;
    const int pid = socket->peer_process();
    jobs[*job].push_back({*job, number(1), number(2), number(3), pid, bootstrap::Connection(std::move(*socket))});
  }
  return jobs;
}

bool is_stopped(const LocalRank& local) {
  const std::string stat = contents_of(fmt::format("/proc/{}/stat", local.pid));
  const std::string_view state = std::string_view(stat).substr(std::min(stat.rfind(')'), stat.size()), 3);
  return state == ") T" || state == ") t";
}

struct Greeting {
  bootstrap::Connection connection;
  std::string version;
};

std::optional<Greeting> first_to_greet(std::vector<LocalRank>& ranks, Deadline deadline) {
  for (;;) {
    std::vector<pollfd> events;
    for (LocalRank& local : ranks) {
      if (auto version = local.connection.receive<std::string>())
        return Greeting{std::move(local.connection), *version};
      if (!local.connection.is_closed()) events.push_back(local.connection.event());
    }
    if (events.empty() || !wait_for(events, deadline)) return std::nullopt;
  }
}

std::optional<Greeting> greeting_from_elsewhere(const Card& card) {
  const Deadline deadline = Deadline::after(kGreetingElsewhere);
  std::vector<std::future<std::optional<Greeting>>> attempts;
  attempts.reserve(card.entrances.size());
  for (const Entrance& entrance : card.entrances) {
    attempts.push_back(std::async([&]() -> std::optional<Greeting> {
      Result<Socket> socket = Socket::connect(entrance.address, deadline);
      if (!socket.ok()) return std::nullopt;
      auto met = bootstrap::handshake(std::move(*socket), bootstrap::Admission(card.key), entrance.hello, deadline);
      const auto version = met.ok() ? met->connection.receive<std::string>(deadline) : std::nullopt;
      return version ? std::optional(Greeting{std::move(met->connection), *version}) : std::nullopt;
    }));
  }
  for (auto& attempt : attempts) {
    if (std::optional<Greeting> greeting = attempt.get()) return greeting;
  }
  return std::nullopt;
}

/// Without leave to open it, as from another container, only what the sockets tell.
Card card_of(const std::vector<LocalRank>& ranks) {
  const LocalRank& first = ranks.front();
  std::optional<Card> card = decode<Card>(contents_of(fmt::format("/proc/{}/fd/{}", first.pid, first.card)));
  if (card && card->roster.id == first.job) return std::move(*card);
  monitor::Roster roster{first.job, {"another host", "this host"}, std::vector<monitor::Roster::Rank>(first.size)};
  for (const LocalRank& local : ranks) {
    if (roster.has(local.rank)) roster.ranks[local.rank] = {1, local.pid};
  }
  return {roster};
}

/// Nothing if the job has ended meanwhile.
std::optional<Result<Survey>> survey_job(std::vector<LocalRank> ranks, Deadline deadline) {
  const std::uint64_t job = ranks.front().job;
  std::vector<int> stopped;
  for (const LocalRank& local : ranks) {
    if (is_stopped(local)) stopped.push_back(local.rank);
  }
  std::optional<Greeting> greeting =
      stopped.size() == ranks.size() ? std::nullopt : first_to_greet(ranks, deadline.at_most(kGreetingHere));
  if (!greeting) {
    std::erase_if(ranks, [](const LocalRank& local) { return local.connection.is_closed(); });
    if (ranks.empty()) return std::nullopt;
    Card card = card_of(ranks);
    greeting = greeting_from_elsewhere(card);
    if (!greeting) return Survey{.roster = std::move(card.roster), .stopped = stopped};
  }
  ranks.clear();
  if (greeting->version != RANKWIRE_VERSION) {
    return make_error(RW_ERROR_MISMATCH, "job {:016x} runs Rankwire {}, and this program is {}; use the job's own", job,
                      greeting->version, RANKWIRE_VERSION);
  }
  greeting->connection.trust();
  greeting->connection.send(std::uint8_t{0});
  std::optional<Survey> survey = greeting->connection.receive<Survey>(deadline);
  if (!survey && greeting->connection.is_closed()) return std::nullopt;
  if (!survey) return make_error(RW_ERROR_TIMEOUT, "job {:016x} did not finish its answer in time", job);
  survey->stopped = std::move(stopped);
  return std::move(*survey);
}

}  // namespace

std::vector<Result<Survey>> survey_jobs() {
  const Deadline deadline = Deadline::after(kMaxQuery);
  std::vector<std::future<std::optional<Result<Survey>>>> queries;
  for (auto& [job, ranks] : find_local_ranks()) queries.push_back(std::async(survey_job, std::move(ranks), deadline));
  std::vector<Result<Survey>> surveys;
  for (auto& query : queries) {
    if (std::optional<Result<Survey>> survey = query.get()) surveys.push_back(std::move(*survey));
  }
  return surveys;
}

}  // namespace rw::observer
