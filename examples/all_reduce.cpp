// Averages a million floats in memory that the other ranks of this host read in place.
//
//   c++ all_reduce.cpp $(pkg-config --cflags --libs rankwire) -o all_reduce
//   rankwire run -n 4 -- ./all_reduce
#include <algorithm>
#include <cstdio>
#include <rankwire/rankwire.hpp>

int main() try {
  constexpr std::size_t kCount = 1'000'000;
  rankwire::Comm comm;
  const rankwire::Buffer buffer = comm.alloc(kCount * sizeof(float));
  auto* values = buffer.data<float>();
  std::fill_n(values, kCount, static_cast<float>(comm.rank()));

  comm.all_reduce(values, values, kCount, RW_AVG);
  std::printf("rank %d of %d: mean %g\n", comm.rank(), comm.size(), values[kCount - 1]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
