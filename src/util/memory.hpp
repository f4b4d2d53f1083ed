#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "util/cache_lines.hpp"
#include "util/fd.hpp"
#include "util/status.hpp"

namespace rw {

constexpr std::size_t divide_up(std::size_t value, std::size_t unit) { return value / unit + (value % unit != 0); }
constexpr std::size_t round_up(std::size_t value, std::size_t unit) { return divide_up(value, unit) * unit; }

/// A file of zeros with no name, so nothing is left after a crash and the size of /dev/shm does not matter. Its size
/// is sealed, so no peer can make our mapping of it fault.
Result<Fd> create_shared_file(const char* label, std::size_t bytes);

/// Owns a range of mapped memory.
class Mapping {
 public:
  Mapping() = default;

  static Result<Mapping> zeros(std::size_t bytes);
  static Result<Mapping> of_shared_file(const Fd& file);
  /// The same, and ready for unshare() unless a limit on private memory forbids that.
  static Result<Mapping> of_revocable_file(const Fd& file);
  bool can_unshare() const { return private_view_ != nullptr; }

  /// Keeps the address and the contents, but from now on nobody else sees what we store. What others store does not
  /// reach `part`, either. Other threads may use the memory meanwhile.
  void unshare(std::span<const std::byte> part) const;

  /// Before private memory is touched and registered: prefers a NUMA node for it, and keeps it from forked children,
  /// with whose pages old kernels would leave the device.
  void prepare_for_device(std::optional<int> numa_node) const;

  std::byte* data() const { return memory_.get(); }
  std::size_t size() const { return memory_ ? memory_.get_deleter().bytes : 0; }

 private:
  struct Unmap {
    std::size_t bytes;
    void operator()(std::byte* memory) const;
  };
  static Result<Mapping> map(std::size_t bytes, int protection, int flags, int fd);

  std::unique_ptr<std::byte, Unmap> memory_;
  /// A copy-on-write view of the same file. Holding it costs no descriptor, as holding the file would.
  mutable std::unique_ptr<std::byte, Unmap> private_view_;
};

}  // namespace rw
