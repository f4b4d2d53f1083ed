// The tables of RDMA ports that `show_gids` and `ibdev2netdev` print.
#pragma once

#include <optional>

#include "rankwire/files/text.hpp"
#include "rankwire/paste/merger.hpp"

namespace rw::tool::paste {

/// Takes the lines of one rank, whatever else they hold.
class PortTableFinder {
 public:
  PortTableFinder(const std::string& file, Merger& merger) : file_(file), merger_(merger) {}

  Status take(const files::Line& line);
  Status finish();

 private:
  Status take_gid(const files::Line& line, std::size_t at);
  Status take_interface(const files::Line& line, std::size_t at);
  Status finish_gids(std::optional<int> stated_count);

  const std::string& file_;
  Merger& merger_;
  std::optional<snapshot::Reading> gids_;
  bool has_header_ = false;
  int gid_rows_ = 0;
  std::optional<snapshot::Reading> interfaces_;
};

}  // namespace rw::tool::paste
