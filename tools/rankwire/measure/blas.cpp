#include "rankwire/measure/blas.hpp"

#include "vendor/shared_library.hpp"

namespace rw::tool::measure {

Result<Blas> Blas::load(std::initializer_list<const char*> names) {
  RW_ASSIGN(const vendor::SharedLibrary library, vendor::SharedLibrary::open(names));
  Blas blas;
  RW_TRY(library.require("cblas_sgemm", blas.sgemm_));
  RW_TRY(library.require("openblas_set_num_threads", blas.set_num_threads_));
  RW_TRY(library.require("openblas_get_config", blas.get_config_));
  RW_TRY(library.require("openblas_get_corename", blas.get_corename_));
  return blas;
}

std::string Blas::description() const {
  const std::string_view config = get_config_();  // The name and the version, then build options.
  return fmt::format("{}, {} kernel", config.substr(0, config.find(' ', config.find(' ') + 1)), get_corename_());
}

void Blas::multiply(int n, const float* a, const float* b, float* c) const {
  constexpr int kRowMajor = 101;  // CBLAS fixes these values.
  constexpr int kNoTranspose = 111;
  sgemm_(kRowMajor, kNoTranspose, kNoTranspose, n, n, n, 1.0F, a, n, b, n, 0.0F, c, n);
}

}  // namespace rw::tool::measure
