// Which ranks a bootstrap admits.
//
// Ranks prove a key to each other. It comes from a secret wherever one can be had: the user's file, a store, the
// launcher or, under SLURM, MUNGE, in whose credential the server hands it to its own user. With none, the key
// is a constant, which keeps out nobody. So only ranks from nearby addresses are admitted then.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bootstrap/key.hpp"
#include "bootstrap/launcher.hpp"
#include "vendor/munge.hpp"

namespace rw::bootstrap {

/// What a rank says of its origin. It tells apart jobs that share an address by accident, and does not stop a liar.
struct Origin {
  std::string user_name = {};  ///< Empty if the host has none for `uid`.
  std::uint32_t uid = 0;
  std::vector<Allocation> allocations = {};

  void fields(auto& archive) { archive(user_name, uid, allocations); }
};

class Admission {
 public:
  /// Admits whoever holds `key`.
  explicit Admission(const Key& key = {}) : key_(key) {}

  /// `key` is the user's, and may be the constant one.
  static Admission for_launch(const Launch& launch, const Key& key, bool has_other_hosts);

  const Origin& origin() const { return origin_; }

  // ---- The server's side ----

  const Key& key() const { return key_; }

  /// The challenge for a client to sign. With MUNGE it also carries the key.
  Result<std::string> make_challenge() const;

  /// Why a rank that has proved the key is refused all the same. `ip` is empty on a Unix socket.
  std::optional<std::string> rejection_of(const Origin& client, const std::string& ip) const;

  /// Records an admitted client, whose origin later clients must match too.
  void note_admitted(const Origin& client);

  // ---- A client's side ----

  /// The key to answer a server's challenge with. RW_ERROR_MISMATCH, with the reason, if it cannot be this job's
  /// server.
  Result<Key> key_for(const std::string& challenge) const;

 private:
  Key key_;
  Origin origin_;
  bool admits_other_users_ = true;
  std::optional<vendor::Munge> munge_;
  std::string munge_secret_;
};

/// What to do about it.
inline constexpr const char* kUsersDiffer =
    "ranks of different users join only if all have the same RANKWIRE_SECRET_FILE or RANKWIRE_JOB_ID";

}  // namespace rw::bootstrap
