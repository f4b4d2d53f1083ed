#include "rankwire/report/cairo.hpp"

namespace rw::tool::report {

Result<Cairo> Cairo::load() {
  const Result<vendor::SharedLibrary> opened = vendor::SharedLibrary::open({"libcairo.so.2"});
  if (!opened.ok()) {
    return make_error(RW_ERROR_UNAVAILABLE, "Cairo (the package libcairo2) cannot be loaded: {}",
                      opened.status().message());
  }
  const vendor::SharedLibrary& library = *opened;
  Cairo table;
  RW_CAIRO_FUNCTIONS(RW_TABLE_REQUIRE)
  return table;
}

}  // namespace rw::tool::report
