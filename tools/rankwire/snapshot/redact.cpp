#include <arpa/inet.h>
#include <sodium.h>

#include <algorithm>
#include <array>
#include <map>

#include "rankwire/snapshot/snapshot.hpp"
#include "util/digest.hpp"
#include "util/random.hpp"

namespace rw::tool::snapshot {
namespace {

using Bytes = std::array<unsigned char, sizeof(in6_addr)>;
using Secret = std::array<unsigned char, crypto_generichash_KEYBYTES>;

constexpr const char* kRemoved = "(redacted)";

Bytes keyed_hash(const Secret& secret, std::string_view text) {
  Bytes hash{};
  ::crypto_generichash(hash.data(), hash.size(), reinterpret_cast<const unsigned char*>(text.data()), text.size(),
                       secret.data(), secret.size());
  return hash;
}

bool bit_of(const Bytes& bytes, int bit) { return (bytes[bit / 8] & 0x80 >> bit % 8) != 0; }

std::string prefix_of(const Bytes& address, int bits, int prefix_length) {
  std::string text = fmt::format("{}/{}:", bits, prefix_length);
  for (int bit = 0; bit < prefix_length; ++bit) text += bit_of(address, bit) ? '1' : '0';
  return text;
}

class Redactor {
 public:
  explicit Redactor(std::string_view key) {
    ::crypto_generichash(shared_.data(), shared_.size(), reinterpret_cast<const unsigned char*>(key.data()), key.size(),
                         nullptr, 0);
    ::randombytes_buf(own_.data(), own_.size());
  }

  /// Another host may have the same address with another prefix length.
  void begin_host() { stand_ins_.clear(); }

  void redact(topology::net::NetworkFacts& network) {
    for (topology::net::NetworkInterface& interface : network.interfaces) {
      redact_name(interface.name);
      for (topology::net::InterfaceAddress& address : interface.addresses)
        redact_address(address.ip, address.prefix_length);
    }
    for (topology::net::RdmaPort& port : network.rdma_ports) {
      redact_name(port.device);
      redact_name(port.interface);
      redact_words(port.trouble);
      // The planner takes hosts that repeat a LID to be on different fabrics, so few may do so by chance.
      const Bytes hash = keyed_hash(own_, std::to_string(port.lid));
      if (port.lid != 0) port.lid = 1 + (hash[0] << 7 | hash[1] >> 1);
      for (topology::net::Gid& gid : port.gids) {
        redact_address(gid.address);
        redact_name(gid.interface);
      }
    }
  }

  void redact(topology::Machine& machine) {
    machine.host.clear();
    redact_words(machine.driver_problem);
    for (topology::MachineGpu& gpu : machine.gpus) {
      gpu.uuid.clear();
      redact_words(gpu.problem);
      for (topology::gpus::MigInstance& instance : gpu.mig_instances) instance.uuid.clear();
    }
    for (topology::MachineNic& nic : machine.nics) {
      redact_name(nic.name);
      redact_name(nic.interface);
    }
  }

  void redact(topology::net::GidTable& table) {
    redact_name(table.nic);
    for (topology::net::GidSlot& slot : table.slots) redact_address(slot.address);
  }

  /// A message may quote anything.
  static void redact_words(std::string& message) {
    if (!message.empty()) message = kRemoved;
  }

 private:
  /// udev names some devices after their MAC or GUID, as in enx001122334455.
  void redact_name(std::string& name) const {
    constexpr std::size_t kMacDigits = 12;
    constexpr std::string_view kDigits = "0123456789abcdefABCDEF";
    for (std::size_t at = 0; at < name.size(); ++at) {
      const std::size_t end = std::min(name.find_first_not_of(kDigits, at), name.size());
      if (end - at >= kMacDigits) {
        const Bytes hash = keyed_hash(own_, name.substr(at, end - at));
        for (std::size_t i = at; i < end; ++i) name[i] = kDigits[hash[(i - at) % hash.size()] % 16];
      }
      at = end;
    }
  }

  /// A GID has no prefix length of its own, and gets the stand-in of the interface's address that it repeats. In a
  /// paste there is none, and the commonest length stands in.
  void redact_address(std::string& ip) { redact_address(ip, ip.find(':') == std::string::npos ? 24 : 64); }

  void redact_address(std::string& ip, int prefix_length) {
    const auto [entry, is_new] = stand_ins_.try_emplace(ip);
    if (is_new) entry->second = stand_in(ip, prefix_length);
    ip = entry->second;
  }

  /// A short prefix has few stand-ins, so one that another network has is drawn again.
  Bytes network_for(const std::string& network, int bits, int prefix_length) {
    constexpr int kMaxDraws = 64;
    for (std::string text = network;; text += '+') {
      Bytes result = keyed_hash(shared_, text);
      result[0] = bits == 32 ? result[0] | 0xF0 : 0xFD;
      const std::string& holder = networks_.try_emplace(prefix_of(result, bits, prefix_length), network).first->second;
      if (holder == network || text.size() == network.size() + kMaxDraws) return result;
    }
  }

  /// The network part is a hash, inside a reserved range. Each bit of the host part is flipped by a hash of the bits
  /// before it, which is one-to-one, so even the two ends of a /31 stay apart.
  std::string stand_in(const std::string& ip, int prefix_length) {
    const int family = ip.find(':') == std::string::npos ? AF_INET : AF_INET6;
    const int bits = family == AF_INET ? 32 : 128;
    Bytes real{};
    if (::inet_pton(family, ip.c_str(), real.data()) != 1) return "::";
    if (ip == "127.0.0.1" || ip == "::1") return ip;
    prefix_length = std::clamp(prefix_length, 8, bits);

    std::string seen = prefix_of(real, bits, prefix_length);
    Bytes result = network_for(seen, bits, prefix_length);
    if (ip.starts_with("fe80:")) std::copy_n(real.begin(), 8, result.begin());  // It is the same everywhere.

    // A long host part comes from a MAC or a GUID. No other node has it, so its secret can be thrown away.
    bool is_unique = false;
    for (int bit = prefix_length; bit < bits - 32; ++bit) is_unique = is_unique || bit_of(real, bit);
    for (int bit = prefix_length; bit < bits; ++bit) {
      const bool is_set = bit_of(real, bit) != bit_of(keyed_hash(is_unique ? own_ : shared_, seen + '?'), 0);
      if (is_set != bit_of(result, bit)) result[bit / 8] ^= 0x80 >> bit % 8;
      seen += bit_of(real, bit) ? '1' : '0';
    }
    std::array<char, INET6_ADDRSTRLEN> text{};
    return ::inet_ntop(family, result.data(), text.data(), text.size());
  }

  Secret shared_{};
  Secret own_{};
  std::map<std::string, std::string> stand_ins_;
  std::map<std::string, std::string> networks_;  ///< The real one behind each stand-in.
};

}  // namespace

Result<std::vector<Snapshot>> redact_together(std::vector<Snapshot> hosts, std::string_view key) {
  if (::sodium_init() < 0) return make_error(RW_ERROR_UNAVAILABLE, "cannot redact: libsodium does not start");
  Redactor redactor(key.empty() ? random_name() : std::string(key));
  const std::string batch = random_name();
  for (Snapshot& snapshot : hosts) {
    redactor.begin_host();
    redactor.redact(snapshot.machine.network);
    redactor.redact(snapshot.machine);
    for (topology::net::GidTable& table : snapshot.gid_tables) redactor.redact(table);
    Redactor::redact_words(snapshot.visible.mistake);
    Redactor::redact_words(snapshot.visible.doubt);
    if (!snapshot.origin.gaps.empty()) snapshot.origin.gaps = {"the paste that it was made from was cut"};
    snapshot.is_redacted = true;
    // Hosts that were disguised apart before stay apart.
    if (key.empty()) snapshot.redaction_batch = fmt::format("{:016x}", digest_of(snapshot.redaction_batch + batch));
  }
  return hosts;
}

Result<Snapshot> redact(Snapshot snapshot, std::string_view key) {
  RW_ASSIGN(std::vector<Snapshot> hosts, redact_together({std::move(snapshot)}, key));
  return std::move(hosts.front());
}

}  // namespace rw::tool::snapshot
