#include "bootstrap/key.hpp"

#include <fcntl.h>
#include <sodium.h>

#include "util/archive.hpp"
#include "util/fd.hpp"
#include "util/text.hpp"

namespace rw::bootstrap {

Result<Key> Key::read(const std::string& secret_file) {
  if (::sodium_init() < 0) return make_error(RW_ERROR_SYSTEM, "cannot initialise libsodium");
  if (secret_file.empty()) return Key();

  constexpr std::size_t kMaxBytes = 64 * 1024;
  std::string secret(kMaxBytes + 1, '\0');
  const Fd file(::open(secret_file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  const ssize_t bytes = file ? ::read(file.get(), secret.data(), secret.size()) : -1;
  if (bytes < 0) return invalid_argument("RANKWIRE_SECRET_FILE: {}", system_error("read " + secret_file).message);
  secret.resize(bytes);
  // Editors differ in how they end a line.
  const std::string_view content = trim(secret);
  if (content.empty() || secret.size() > kMaxBytes) {
    return invalid_argument("RANKWIRE_SECRET_FILE: {} is {}; make one with `head -c 32 /dev/urandom`", secret_file,
                            content.empty() ? "empty" : "longer than 64 KiB");
  }
  return Key().with(content);
}

Key Key::with(std::string_view salt) const {
  Key key;
  const std::string signature = sign({"key", salt});
  std::copy(signature.begin(), signature.end(), key.bytes_.begin());
  return key;
}

std::string Key::sign(std::initializer_list<std::string_view> parts) const {
  static_assert(sizeof bytes_ == crypto_auth_KEYBYTES && sizeof bytes_ == crypto_auth_BYTES);
  std::string message;
  for (const std::string_view part : parts) message += encode(std::string(part));
  std::string signature(crypto_auth_BYTES, '\0');
  ::crypto_auth(reinterpret_cast<unsigned char*>(signature.data()),
                reinterpret_cast<const unsigned char*>(message.data()), message.size(), bytes_.data());
  return signature;
}

bool Key::has_signed(std::initializer_list<std::string_view> parts, std::string_view signature) const {
  const std::string expected = sign(parts);
  return signature.size() == expected.size() &&
         ::sodium_memcmp(signature.data(), expected.data(), expected.size()) == 0;
}

}  // namespace rw::bootstrap
