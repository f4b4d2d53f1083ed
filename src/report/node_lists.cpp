#include "report/node_lists.hpp"

#include <set>

#include "report/files.hpp"
#include "report/printable.hpp"

namespace rw {

Status write_node_lists(const std::string& directory, const std::vector<std::string>& passing,
                        const std::vector<std::string>& failing) {
  std::set<std::string> listed;
  const auto write = [&](const char* file, const std::vector<std::string>& hosts) {
    std::string lines;
    for (const std::string& host : hosts) {
      const std::string name = printable(host.substr(0, host.find('.')));
      if (!name.empty() && listed.insert(name).second) lines += name + "\n";
    }
    return write_whole_file(directory + "/" + file, lines);
  };
  RW_TRY(write(kFailingNodesFile, failing));
  return write(kPassingNodesFile, passing);
}

}  // namespace rw
