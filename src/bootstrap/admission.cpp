#include "bootstrap/admission.hpp"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>

#include "util/random.hpp"
#include "util/socket.hpp"

namespace rw::bootstrap {
namespace {

/// Marks our credentials, so that no other of this user's, whose contents a stranger may know, can pass for one.
constexpr std::string_view kSecretLabel = "rankwire meeting ";

constexpr const char* kGiveASecret =
    "give all ranks one secret: make a file with `head -c 32 /dev/urandom`, and name it in RANKWIRE_SECRET_FILE";

std::string own_user_name() {
  std::vector<char> strings(16 * 1024);
  passwd entry{};
  passwd* found = nullptr;
  ::getpwuid_r(::geteuid(), &entry, strings.data(), strings.size(), &found);
  return found != nullptr ? found->pw_name : "";
}

/// Hosts that were set up one by one give the same person different numbers, and different people the same.
bool is_same_user(const Origin& a, const Origin& b) {
  return a.user_name.empty() || b.user_name.empty() ? a.uid == b.uid : a.user_name == b.user_name;
}

std::string name_user(const Origin& origin) {
  return origin.user_name.empty() ? fmt::format("uid {}", origin.uid) : "user " + origin.user_name;
}

}  // namespace

Admission Admission::for_launch(const Launch& launch, const Key& key, bool has_other_hosts) {
  Admission admission(key.is_secret() || launch.secret.empty() ? key : key.with(launch.secret));
  // Within a host, the Unix socket admits only our own user.
  if (!has_other_hosts) return admission;
  admission.origin_ = {own_user_name(), ::geteuid(), launch.allocations};
  admission.admits_other_users_ = admission.key_.is_secret() || launch.job_id_is_given;
  if (admission.key_.is_secret() || !launch.is_in_slurm) return admission;
  if (Result<vendor::Munge> munge = vendor::Munge::load(); munge.ok()) {
    admission.munge_ = *munge;
    admission.munge_secret_ = std::string(kSecretLabel) + random_name();
    admission.key_ = Key().with(admission.munge_secret_);
  }
  return admission;
}

Result<std::string> Admission::make_challenge() const {
  return munge_ ? munge_->seal(munge_secret_, admits_other_users_) : random_name();
}

std::optional<std::string> Admission::rejection_of(const Origin& client, const std::string& ip) const {
  if (!key_.is_secret() && !ip.empty() && !is_private(ip) && !is_on_link(ip))
    return fmt::format("it came from {}, a public address beyond a gateway, and the job has no secret; {}", ip,
                       kGiveASecret);
  // MUNGE has checked the user already, by a number that containers do not change.
  if (!admits_other_users_ && !munge_ && !ip.empty() && !is_same_user(origin_, client))
    return fmt::format("it runs as {} and the meeting point as {}; {}", name_user(client), name_user(origin_),
                       kUsersDiffer);
  for (const Allocation& ours : origin_.allocations) {
    const auto theirs = std::ranges::find(client.allocations, ours.variable, &Allocation::variable);
    if (theirs == client.allocations.end() || theirs->id == ours.id) continue;
    return fmt::format(
        "its {0} is {1} and the meeting point's is {2}; give each job its own port, or all ranks of one job the same "
        "RANKWIRE_JOB_ID",
        ours.variable, theirs->id, ours.id);
  }
  return std::nullopt;
}

void Admission::note_admitted(const Origin& client) {
  for (const Allocation& theirs : client.allocations) {
    if (std::ranges::count(origin_.allocations, theirs.variable, &Allocation::variable) == 0)
      origin_.allocations.push_back(theirs);
  }
}

Result<Key> Admission::key_for(const std::string& challenge) const {
  if (!vendor::Munge::is_credential(challenge)) {
    if (!munge_) return key_;
    return make_error(RW_ERROR_MISMATCH, "this rank takes its key from MUNGE, and the meeting point does not; {}",
                      kGiveASecret);
  }
  if (key_.is_secret() && !munge_) return key_;
  // A rank that came by ssh does not know that it is in a SLURM job.
  const Result<vendor::Munge> munge = munge_ ? Result(*munge_) : vendor::Munge::load();
  const Result<std::string> secret = munge.ok() ? munge->open(challenge, admits_other_users_) : munge.status();
  if (secret.ok() && secret->starts_with(kSecretLabel)) return Key().with(*secret);
  if (secret.status().code() == RW_ERROR_MISMATCH)
    return make_error(RW_ERROR_MISMATCH, "the meeting point is another user's; {}", kUsersDiffer);
  return make_error(RW_ERROR_MISMATCH, "the meeting point's key comes by MUNGE, and this rank cannot open it ({}); {}",
                    secret.ok() ? "it holds no key" : secret.status().message(), kGiveASecret);
}

}  // namespace rw::bootstrap
