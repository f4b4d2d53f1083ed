#include "report/node_lists.hpp"

#include <fstream>
#include <set>

#include "report/files.hpp"
#include "report/printable.hpp"

namespace rw {
namespace {

std::string listed_name(const std::string& host) { return printable(host.substr(0, host.find('.'))); }

}  // namespace

Status write_node_lists(const std::string& directory, const std::vector<std::string>& passing,
                        const std::vector<std::string>& failing) {
  std::set<std::string> listed;
  const auto write = [&](const char* file, const std::vector<std::string>& hosts) {
    std::string lines;
    for (const std::string& host : hosts) {
      const std::string name = listed_name(host);
      if (!name.empty() && listed.insert(name).second) lines += name + "\n";
    }
    return write_whole_file(directory + "/" + file, lines);
  };
  RW_TRY(write(kFailingNodesFile, failing));
  return write(kPassingNodesFile, passing);
}

std::vector<std::string> still_failing(const std::vector<std::string>& earlier,
                                       const std::vector<std::string>& cleared) {
  std::vector<std::string> hosts = earlier;
  for (const std::string& host : cleared) std::erase(hosts, listed_name(host));
  return hosts;
}

std::vector<std::string> read_failing_nodes(const std::string& directory) {
  std::ifstream file(directory + "/" + kFailingNodesFile);
  std::vector<std::string> hosts;
  for (std::string host; file >> host;) hosts.push_back(host);
  return hosts;
}

}  // namespace rw
