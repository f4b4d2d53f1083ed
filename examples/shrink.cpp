// Rank 0 dies in the third step, and the others finish without it.
//
//   c++ shrink.cpp $(pkg-config --cflags --libs rankwire) -o shrink
//   rankwire run -n 4 -- ./shrink
#include <cstdio>
#include <cstdlib>
#include <rankwire/rankwire.hpp>

int main() try {
  rankwire::Comm comm;
  const int first_rank = comm.rank();

  for (std::int32_t step = 1; step <= 5;) {
    // With status 0, since a launcher ends the whole job when a rank fails.
    if (first_rank == 0 && step == 3) std::_Exit(0);
    try {
      std::int32_t ranks = 1;
      comm.all_reduce(&ranks, &ranks, 1);
      std::printf("step %d: %d ranks, and I am rank %d\n", step, ranks, comm.rank());
      ++step;
    } catch (const rankwire::Error& error) {
      std::printf("%s\n", error.what());
      comm = comm.shrink();
      comm.all_reduce(&step, &step, 1, RW_MIN);  // some ranks may have finished the call that failed
    }
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
