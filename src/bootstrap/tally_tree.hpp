// How the tallies of a large job's votes are passed on, so that no host sends thousands of copies.
//
// The clients on other hosts than the server's form a tree. The server sends a tally to those that have no parent, and
// each passes it to its children. The tree only saves traffic: every client keeps its connection to the server, and
// gets from there what its parent does not bring.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bootstrap/connection.hpp"
#include "bootstrap/messages.hpp"

namespace rw::bootstrap {

/// A job of up to this many ranks has no tree.
inline constexpr int kMaxRanksWithoutTree = 64;
inline constexpr std::size_t kTreeChildren = 8;

/// How long a rank waits for the next step along the tree before it does without.
inline constexpr auto kTreeTimeout = std::chrono::seconds(2);

/// By position among the tree's members. The first few have none.
inline std::optional<std::size_t> parent_in_tree(std::size_t position) {
  return position < kTreeChildren ? std::nullopt : std::optional(position / kTreeChildren - 1);
}

struct TreePlace {
  std::string ticket;  ///< A secret of the admitted ranks. The job's own key may be the constant one.
  std::optional<Address> parent;

  void fields(auto& archive) { archive(ticket, parent); }
};

/// One client's connections in the tree.
class TreeNode {
 public:
  /// Connects to the parent and shows it the ticket. Only the parent's kernel need answer, so a late rank holds up
  /// nobody.
  TreeNode(Socket listener, const TreePlace& place, Deadline deadline);

  bool has_parent() const { return parent_.socket() && !parent_.is_closed(); }
  pollfd event() const { return parent_.event(); }

  /// The parent's next tally, if that has arrived.
  std::optional<Tally> receive() { return has_parent() ? parent_.receive<Tally>() : std::nullopt; }

  void pass_on(const Tally& tally);

 private:
  void admit_children();

  Socket listener_;
  std::string ticket_;
  Connection parent_;
  std::vector<Connection> children_;
};

}  // namespace rw::bootstrap
