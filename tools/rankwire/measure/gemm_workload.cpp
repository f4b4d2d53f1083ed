#include "rankwire/measure/gemm_workload.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <vector>

#include "rankwire/devices/pattern.hpp"
#include "vendor/shared_library.hpp"

namespace rw::tool::measure {
namespace {

std::vector<double> times(const float* matrix, const std::vector<double>& vector) {
  std::vector<double> product(vector.size());
  for (std::size_t row = 0; row < vector.size(); ++row) {
    product[row] = std::inner_product(vector.begin(), vector.end(), matrix + row * vector.size(), 0.0);
  }
  return product;
}

}  // namespace

void GemmWorkload::prepare(std::uint32_t seed) {
  // Entries from -4 to 3 keep every partial sum below 2^24 for any n up to 2^20.
  float* const factors = matrix(0);
  for (std::size_t i = 0; i < 2 * n_ * n_; ++i) factors[i] = static_cast<float>(devices::scramble(seed, 0, i) & 7) - 4;
  std::fill_n(matrix(2), n_ * n_, std::numeric_limits<float>::quiet_NaN());
}

Status GemmWorkload::call() {
  blas_.multiply(static_cast<int>(n_), matrix(0), matrix(1), matrix(2));
  return {};
}

std::uint64_t GemmWorkload::count_wrong() const {
  std::vector<double> probe(n_);  // No entry is zero, so one wrong element always shows.
  for (std::size_t i = 0; i < n_; ++i) probe[i] = static_cast<double>(1 + devices::scramble(0, 1, i) % 1024);
  const std::vector<double> expected = times(matrix(0), times(matrix(1), probe));
  const std::vector<double> found = times(matrix(2), probe);
  return std::inner_product(expected.begin(), expected.end(), found.begin(), std::uint64_t{0}, std::plus(),
                            std::not_equal_to());
}

Result<Blas> Blas::load(std::initializer_list<const char*> names) {
  RW_ASSIGN(const vendor::SharedLibrary library, vendor::SharedLibrary::open(names));
  Blas blas;
  RW_TRY(library.require("cblas_sgemm", blas.sgemm_));
  RW_TRY(library.require("openblas_set_num_threads", blas.set_num_threads_));
  RW_TRY(library.require("openblas_get_num_threads", blas.get_num_threads_));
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
