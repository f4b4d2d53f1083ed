// The cluster tests run as one process for each rank, in netns-cluster.sh or rxe-cluster.sh. All ranks run the same
// tests in the same order.
#pragma once

#include <memory>

#include "support/ranks.hpp"

namespace rw::test {

class Bed : public testing::Test {
 protected:
  Bed();

  /// Null, with the error in rw_last_error(nullptr), if it fails.
  static Comm try_create(rw_options options = RW_OPTIONS_INIT);
  /// Throws if it fails.
  static Comm create(const rw_options& options = RW_OPTIONS_INIT);
  /// Null on ranks that are not among `members`.
  Comm split(rw_comm* parent, const std::vector<int>& members) const;

  /// A barrier that makes no call into the library.
  void meet() const;

  /// Collective: "off", "drop" or "on".
  void set_cable(int cable, const char* state) const;

  /// The first rank of the host that is this many cables along the ring or the line.
  int along(int cables) const { return order[cables % order.size()]; }

  int rank;
  int size;
  std::vector<int> order;
  bool is_emulated;  ///< Soft-RoCE under QEMU, which is slow.
};

}  // namespace rw::test
