#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rw::plan {

/// A list in the grammar of NCCL_IB_HCA and NCCL_SOCKET_IFNAME: `[^][=]name[:port],...`. A leading `^` excludes the
/// names, and with `=` they are whole names and not prefixes. An empty list allows everything. Unlike NCCL, and
/// like Primus, this also takes `=` before a later name.
class NameFilter {
 public:
  struct Entry {
    std::string text;  ///< As it was written.
    std::string name;
    int port = 0;  ///< 0 for any.
    bool is_exact = false;
  };

  explicit NameFilter(std::string_view text);

  bool allows(std::string_view name, int port = 0) const;
  bool matches(const Entry& entry, std::string_view name, int port = 0) const;

  /// The entries that ask for devices; none if the list excludes.
  std::vector<Entry> wanted() const { return excludes_ ? std::vector<Entry>() : entries_; }
  bool is_exact() const { return is_exact_; }

 private:
  bool excludes_ = false;
  bool is_exact_ = false;
  std::vector<Entry> entries_;
};

}  // namespace rw::plan
