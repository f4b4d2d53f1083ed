#include "observer/client.hpp"

#include <sys/stat.h>
#include <unistd.h>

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
  int pid;
  int card;
  bool is_stopped = false;
  bootstrap::Connection connection = {};
};

std::string contents_of(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

bool is_stopped(int pid) {
  const std::string stat = contents_of(fmt::format("/proc/{}/stat", pid));
  const std::string_view state = std::string_view(stat).substr(std::min(stat.rfind(')'), stat.size()), 3);
  return state == ") T" || state == ") t";
}

std::optional<Card> card_of(const LocalRank& local) {
  const std::string path = fmt::format("/proc/{}/fd/{}", local.pid, local.card);
  struct stat file {};
  if (::stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode) || file.st_nlink != 0 || file.st_uid != ::geteuid())
    return std::nullopt;
  std::optional<Card> card = decode<Card>(contents_of(path));
  return card && card->roster.id == local.job ? card : std::nullopt;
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
    parts.resize(5);
    const auto number = [&](std::size_t part) { return parse_number<int>(parts[part]).value_or(-1); };
    LocalRank local{parse_number<std::uint64_t>(parts[0]).value_or(0), number(1), number(2), number(3), number(4)};
    if (local.rank < 0 || local.rank >= local.size) continue;
    // Anyone can take such a name, so it counts only with this user's card or socket. The card comes first, because
    // connections would pile up at a stopped rank.
    local.is_stopped = is_stopped(local.pid) && card_of(local);
    if (!local.is_stopped) {
      Result<Socket> socket = Socket::connect({name}, Deadline::after({}));
      if (!socket.ok()) continue;
      local.pid = socket->peer_process();
      local.is_stopped = is_stopped(local.pid);
      local.connection = bootstrap::Connection(std::move(*socket));
    }
    jobs[local.job].push_back(std::move(local));
  }
  return jobs;
}

struct Informant {
  bootstrap::Connection connection;
  Greeting greeting;
};

/// One that reaches all of the job's ranks, or else all that greet in time.
std::vector<Informant> informants_here(std::vector<LocalRank>& ranks, Deadline deadline) {
  std::vector<Informant> informants;
  for (;;) {
    std::vector<pollfd> events;
    for (LocalRank& local : ranks) {
      if (local.is_stopped || !local.connection.socket()) continue;
      if (const std::optional<Greeting> greeting = local.connection.receive<Greeting>()) {
        if (greeting->reaches_all) informants.clear();
        informants.push_back({std::move(local.connection), *greeting});
        if (greeting->reaches_all) return informants;
      } else if (!local.connection.is_closed()) {
        events.push_back(local.connection.event());
      }
    }
    if (events.empty() || !wait_for(events, deadline)) return informants;
  }
}

std::optional<Informant> informant_elsewhere(const Card& card) {
  const Deadline deadline = Deadline::after(kGreetingElsewhere);
  std::vector<std::future<std::optional<Informant>>> attempts;
  attempts.reserve(card.entrances.size());
  for (const Entrance& entrance : card.entrances) {
    attempts.push_back(std::async([&]() -> std::optional<Informant> {
      Result<Socket> socket = Socket::connect(entrance.address, deadline);
      if (!socket.ok()) return std::nullopt;
      auto met = bootstrap::handshake(std::move(*socket), bootstrap::Admission(card.key), entrance.hello, deadline);
      const auto greeting = met.ok() ? met->connection.receive<Greeting>(deadline) : std::nullopt;
      return greeting ? std::optional(Informant{std::move(met->connection), *greeting}) : std::nullopt;
    }));
  }
  for (auto& attempt : attempts) {
    if (std::optional<Informant> informant = attempt.get()) return informant;
  }
  return std::nullopt;
}

/// Without leave to open it, as from another container, only what the sockets tell.
Card card_of_job(const std::vector<LocalRank>& ranks) {
  const LocalRank& first = ranks.front();
  if (std::optional<Card> card = card_of(first)) return std::move(*card);
  monitor::Roster roster{first.job, {"another host", "this host"}, std::vector<monitor::Roster::Rank>(first.size)};
  for (const LocalRank& local : ranks) {
    if (roster.has(local.rank)) roster.ranks[local.rank] = {1, local.pid};
  }
  return {roster};
}

void merge(Survey part, std::optional<Survey>& whole) {
  if (!whole) {
    whole = std::move(part);
    return;
  }
  std::set<int> known;
  for (const RankReport& report : whole->reports) known.insert(report.rank);
  for (RankReport& report : part.reports) {
    if (!known.contains(report.rank)) whole->reports.push_back(std::move(report));
  }
}

/// Nothing if the job has ended meanwhile.
std::optional<Result<Survey>> survey_job(std::vector<LocalRank> ranks, Deadline deadline) {
  const std::uint64_t job = ranks.front().job;
  std::vector<int> stopped;
  for (const LocalRank& local : ranks) {
    if (local.is_stopped) stopped.push_back(local.rank);
  }
  std::ranges::sort(stopped);
  std::vector<Informant> informants = informants_here(ranks, deadline.at_most(kGreetingHere));
  if (informants.empty()) {
    std::erase_if(ranks, [](const LocalRank& local) { return local.connection.is_closed(); });
    if (ranks.empty()) return std::nullopt;
    Card card = card_of_job(ranks);
    std::optional<Informant> informant = informant_elsewhere(card);
    if (!informant) return Survey{.roster = std::move(card.roster), .stopped = stopped};
    informants.push_back(std::move(*informant));
  }
  ranks.clear();
  for (auto& [connection, greeting] : informants) {
    if (greeting.version != RANKWIRE_VERSION) {
      return make_error(RW_ERROR_MISMATCH, "job {:016x} runs Rankwire {}, and this program is {}; use the job's own",
                        job, greeting.version, RANKWIRE_VERSION);
    }
    connection.trust();
    connection.send(std::uint8_t{0});
  }
  std::optional<Survey> survey;
  for (Informant& informant : informants) {
    if (std::optional<Survey> part = informant.connection.receive<Survey>(deadline)) merge(std::move(*part), survey);
  }
  if (!survey && !deadline.passed()) return std::nullopt;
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
