// Who may come to a bootstrap.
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

/// What a rank says of its origin. It tells jobs apart that meet by accident, and is no defence against a liar.
struct Origin {
  std::string user_name = {};  ///< Empty if the host has none for `uid`.
  std::uint32_t uid = 0;
  std::vector<Allocation> allocations = {};

  void fields(auto& archive) { archive(user_name, uid, allocations); }
};

class Admission {
 public:
  /// For a bootstrap that the holders of `key` may attend, whoever they are.
  explicit Admission(const Key& key = {}) : key_(key) {}

  /// `key` is the user's, and may be the constant one.
  static Admission for_launch(const Launch& launch, const Key& key, bool has_other_hosts);

  const Origin& origin() const { return origin_; }

  // ---- The host's side ----

  const Key& key() const { return key_; }

  /// What a caller is to sign. With MUNGE it also brings the key.
  Result<std::string> make_challenge() const;

  /// Why a rank that has proved the key is a stranger all the same. `ip` is empty on a Unix socket.
  std::optional<std::string> rejection_of(const Origin& client, const std::string& ip) const;

  /// Those who come later must agree with this client too.
  void note_admitted(const Origin& client);

  // ---- A client's side ----

  /// The key to answer a host's challenge with. RW_ERROR_MISMATCH, with the reason, if it cannot be this job's host.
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
