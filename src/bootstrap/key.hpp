#pragma once

#include <array>
#include <initializer_list>
#include <string>
#include <string_view>

#include "util/status.hpp"

namespace rw::bootstrap {

/// What a job's connections prove that they hold. Nothing is encrypted.
class Key {
 public:
  /// Without a file, the constant key, which anyone can know.
  static Result<Key> read(const std::string& secret_file);

  /// A key that can be derived only from this one and `salt` together.
  Key with(std::string_view salt) const;

  bool is_secret() const { return bytes_ != Key().bytes_; }

  std::string sign(std::initializer_list<std::string_view> parts) const;
  bool has_signed(std::initializer_list<std::string_view> parts, std::string_view signature) const;

  void fields(auto& archive) {
    for (unsigned char& byte : bytes_) archive(byte);
  }

 private:
  std::array<unsigned char, 32> bytes_{};
};

}  // namespace rw::bootstrap
