// How ranks meet with nothing but NCCL's unique id. Its second half, which NCCL leaves zero, carries the addresses of
// the host that made it, a port there, and a random key. The first rank to arrive on that host serves.
#pragma once

#include "bootstrap/bootstrap.hpp"
#include "dropin/real.hpp"

namespace rw::dropin {

class Ticket {
 public:
  /// Leaves `id` as it is if its second half is in use.
  static Status write_into(ncclUniqueId& id, const Settings& settings);
  static Result<Ticket> read_from(const ncclUniqueId& id);

  /// The same on all ranks, and no secret.
  std::uint64_t digest() const;

  /// A first attempt keeps the port closed for a while, in case all ranks are on one host.
  Result<std::unique_ptr<bootstrap::Bootstrap>> meet(int rank, int size, const Settings& settings, Duration timeout,
                                                     bool is_first) const;

 private:
  std::vector<std::string> ips() const;
  Result<Socket> dial(Deadline deadline) const;

  std::array<char, 4> magic_{};
  std::uint16_t port_ = 0;
  std::uint8_t family_ = 0;
  std::uint8_t address_count_ = 0;
  std::uint64_t host_ = 0;
  std::array<char, 16> secret_{};
  std::array<std::uint8_t, 32> addresses_{};  ///< The likeliest to be reached comes first.
};

}  // namespace rw::dropin
