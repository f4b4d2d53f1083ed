#pragma once

#include <nanobind/ndarray.h>

namespace rw::python {

/// An array in host memory, whose owner must keep that memory until release().
class Array {
 public:
  /// None has no memory and no type.
  Array(nanobind::handle array, bool writable);

  void release() { held_ = {}; }

  std::uintptr_t address = 0;
  std::size_t count = 0;
  int type = -1;

 private:
  template <class... Access>
  void take(nanobind::handle array, const char* refusal);

  nanobind::ndarray<nanobind::ro> held_;
};

}  // namespace rw::python
