#include "rankwire/report/node_lists.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <map>
#include <thread>

#include "bootstrap/slurm.hpp"
#include "rankwire/files/printable.hpp"
#include "rankwire/files/text.hpp"
#include "rankwire/files/whole_file.hpp"
#include "rankwire/model/host_names.hpp"
#include "rankwire/model/rules.hpp"
#include "rankwire/model/units.hpp"
#include "util/deadline.hpp"
#include "util/fd.hpp"
#include "util/text.hpp"

namespace rw::tool::report {
namespace {

/// A line for each failure: the host, the run that found it and its subjects, with tabs between them.
constexpr const char* kCausesFile = "failing_nodes.tsv";
constexpr const char* kLockFile = ".node_lists.lock";
constexpr Duration kMaxLockWait = std::chrono::seconds(60);

/// A name that a shell would act on is quoted, so that a failing node is still listed.
std::string listed_name(const std::string& host) {
  if (host.empty() || is_host_name(host)) return host;
  std::string name = files::printable(host);
  std::ranges::replace(name, '\'', '?');
  return "'" + name + "'";
}

/// Without comments and empty lines. They point into `text`.
std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines = split(text, '\n');
  for (std::string_view& line : lines) {
    if (!line.starts_with('\'')) line = trim(line.substr(0, line.find('#')));
  }
  std::erase(lines, "");
  return lines;
}

/// Empty if there is no such file.
Result<std::string> read_if_present(const std::string& path, files::OnInvalid on_invalid) {
  if (::access(path.c_str(), F_OK) != 0 && errno == ENOENT) return std::string();
  RW_ASSIGN(const files::InputFile file, files::load_input(path));
  RW_ASSIGN(const std::string decoded, files::decode_text(path, file.bytes, on_invalid));
  return files::clean_text(decoded);
}

/// People edit the lists, so anything in one is taken for a name.
Result<std::vector<std::string>> read_listed(const std::string& path) {
  RW_ASSIGN(const std::string text, read_if_present(path, files::OnInvalid::kRefuse));
  std::vector<std::string> names;
  for (const std::string_view line : lines_of(text)) {
    if (line.size() > 2 && line.starts_with('\'') && line.ends_with('\'')) {
      names.push_back(listed_name(std::string(line.substr(1, line.size() - 2))));
      continue;
    }
    for (const std::string_view word : split(line, ' ')) {
      for (const std::string& host : bootstrap::slurm_hosts(word).value_or(std::vector{std::string(word)}))
        names.push_back(listed_name(host));
    }
  }
  return names;
}

struct Failure {
  std::string run;
  Subjects subjects;
};

/// Hosts keep the order in which they came, and so do each one's failures.
struct Failures {
  std::vector<std::string> order;
  std::map<std::string, std::vector<Failure>> of_host;

  std::vector<Failure>& add(const std::string& host) {
    const auto [entry, is_new] = of_host.try_emplace(host);
    if (is_new) order.push_back(host);
    return entry->second;
  }
};

/// The list decides who is failing, so deleting a line clears a node. Only `smoke` clears one with no recorded cause.
Result<Failures> read_failures(const std::string& directory) {
  RW_ASSIGN(const std::vector<std::string> hosts, read_listed(directory + "/" + kFailingNodesFile));
  RW_ASSIGN(const std::string causes, read_if_present(directory + "/" + kCausesFile, files::OnInvalid::kReplace));
  Failures failures;
  for (const std::string& host : hosts) failures.add(host);
  for (const std::string_view line : split(causes, '\n')) {
    const std::vector<std::string_view> cells = split(line, '\t');
    const auto host = cells.size() > 2 ? failures.of_host.find(std::string(cells[0])) : failures.of_host.end();
    if (host != failures.of_host.end())
      host->second.push_back({std::string(cells[1]), Subjects(cells.begin() + 2, cells.end())});
  }
  for (auto& [host, own] : failures.of_host) {
    if (own.empty()) own.push_back({"-", {kSmokeSubject}});
  }
  return failures;
}

Status write_failures(const std::string& directory, const Failures& failures) {
  std::string hosts;
  std::string causes;
  for (const std::string& host : failures.order) {
    const auto& own = failures.of_host.at(host);
    if (!own.empty()) hosts += host + "\n";
    for (const auto& [run, subjects] : own) causes += fmt::format("{}\t{}\t{}\n", host, run, listed(subjects, "\t"));
  }
  RW_TRY(files::write_whole_file(directory + "/" + kCausesFile, causes));
  return files::write_whole_file(directory + "/" + kFailingNodesFile, hosts);
}

/// Held until the descriptor is closed. Storage that has no locks at all is used without one.
Result<Fd> lock_lists(const std::string& directory) {
  const std::string path = directory + "/" + kLockFile;
  Fd file(::open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file) {
    ::fchmod(file.get(), 0666);  // Other users' runs may share the directory.
  } else if (errno == EEXIST) {
    file = Fd(::open(path.c_str(), O_RDWR | O_NOFOLLOW | O_CLOEXEC));
  }
  if (const int cause = errno; !file) return system_error("write " + path, cause);
  for (const Deadline deadline = Deadline::after(kMaxLockWait);
       ::flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;) {
    if (deadline.passed()) return make_error(RW_ERROR_TIMEOUT, "another run has held {} for a minute", path);
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return file;
}

}  // namespace

bool is_host_name(std::string_view name) {
  return !name.empty() && name.front() != '.' && name.front() != '-' && name.find_first_of("/,") == name.npos &&
         files::printable(name) == name && shell_word(name) == name;
}

std::vector<std::string> hosts_in(std::string_view list) {
  std::vector<std::string> hosts = bootstrap::slurm_hosts(list).value_or(std::vector<std::string>());
  if (!std::ranges::all_of(hosts, is_host_name)) hosts.clear();
  return hosts;
}

Result<std::vector<std::string>> read_host_list(std::string_view role, const std::string& path) {
  const Result<files::InputFile> file = files::load_input(path);
  if (!file.ok()) return invalid_argument("{} '{}': {}", role, path, file.status().message());
  RW_ASSIGN(const std::string decoded,
            files::decode_text(fmt::format("{} '{}'", role, path), file->bytes, files::OnInvalid::kRefuse));
  const std::string text = files::clean_text(decoded);
  std::vector<std::string> hosts;
  std::set<std::string> seen;
  for (const std::string_view line : lines_of(text)) {
    const std::vector<std::string> names = hosts_in(line);
    if (names.empty())
      return invalid_argument("{} in '{}' is no host's name", shell_word(files::first_characters(line, 80)), path);
    for (const std::string& name : names) {
      if (seen.insert(name).second) hosts.push_back(name);
    }
  }
  if (hosts.empty()) return invalid_argument("the {} '{}' names no host", role, path);
  return hosts;
}

NodeLists::NodeLists(std::string directory) : directory_(std::move(directory)) {
  const Result<Failures> failures = read_failures(directory_);
  if (!failures.ok()) return;  // update() will say why.
  for (const auto& [host, own] : failures->of_host) {
    for (const Failure& failure : own) earlier_runs_.insert(failure.run);
  }
}

std::vector<std::string> NodeLists::files_in(const std::string& directory) {
  return {directory + "/" + kPassingNodesFile, directory + "/" + kFailingNodesFile, directory + "/" + kCausesFile};
}

bool NodeLists::passes(const std::string& host) const {
  const Result<std::vector<std::string>> passing = read_listed(directory_ + "/" + kPassingNodesFile);
  return passing.ok() && !HostNames(*passing).fitting(listed_name(host)).empty();
}

void NodeLists::withdraw_passes() const { files::retire_file(directory_ + "/" + kPassingNodesFile); }

Result<std::vector<std::string>> NodeLists::update(const NodeMarks& marks, const std::string& run) const {
  const Result<Fd> lock = lock_lists(directory_);
  withdraw_passes();
  RW_TRY(lock.status());
  RW_ASSIGN(Failures failures, read_failures(directory_));

  std::vector<std::string> tested;
  std::map<std::string, const Subjects*> passed;
  for (const NodeMark& mark : marks.passing) passed[tested.emplace_back(listed_name(mark.host))] = &mark.subjects;
  for (auto& [name, own] : failures.of_host) std::erase_if(own, [&](const Failure& each) { return each.run == run; });
  for (const NodeMark& mark : marks.failing) {
    if (mark.host.empty()) continue;
    passed.erase(tested.emplace_back(listed_name(mark.host)));
    std::vector<Failure>& own = failures.add(tested.back());
    // Keeps one earlier failure with the same subjects, since a later update by this run may withdraw its own.
    if (std::ranges::count(own, mark.subjects, &Failure::subjects) > 1)
      own.erase(std::ranges::find(own, mark.subjects, &Failure::subjects));
    own.push_back({run, mark.subjects});
  }

  const HostNames in_run(tested);
  const HostNames on_record(failures.order);
  std::vector<std::string> notes;
  std::set<std::string> held_back;
  for (auto& [name, own] : failures.of_host) {
    const std::vector<std::string> hosts = in_run.fitting(name);
    std::erase_if(own, [&, &name = name](const Failure& failure) {
      // A short name that fits several on record may be any of them, so its pass counts for none.
      const auto undoes = [&](const std::string& host) {
        const bool is_certain = host.size() >= name.size() || on_record.fitting(host) == std::vector{name};
        return is_certain && passed.contains(host) && std::ranges::includes(*passed.at(host), failure.subjects);
      };
      return earlier_runs_.contains(failure.run) && !hosts.empty() && std::ranges::all_of(hosts, undoes);
    });
    for (const std::string& host : hosts) {
      if (own.empty() || !passed.contains(host) || !held_back.insert(host).second) continue;
      notes.push_back(fmt::format("{} stays in {} until a later run passes what it failed ({}), or its line is deleted",
                                  name, kFailingNodesFile, listed(own.front().subjects)));
    }
  }
  RW_TRY(write_failures(directory_, failures));

  std::string passing;
  for (const std::string& host : tested) {
    if (passed.erase(host) > 0 && !host.empty() && !held_back.contains(host)) passing += host + "\n";
  }
  RW_TRY(files::write_whole_file(directory_ + "/" + kPassingNodesFile, passing));
  return notes;
}

}  // namespace rw::tool::report
