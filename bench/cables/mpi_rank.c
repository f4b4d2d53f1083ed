// Rank 0 prints the seconds that MPI takes for an f32 all-reduce.
//
//   mpi_rank BYTES CALLS
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { kWarmUpCalls = 2 };

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const int count = atoi(argv[1]) / (int)sizeof(float);
  const int calls = atoi(argv[2]);
  float* in = calloc(2 * (size_t)count, sizeof(float));
  float* out = in + count;
  for (int i = 0; i < count; ++i) in[i] = 1;

  for (int call = 0; call < kWarmUpCalls; ++call) MPI_Allreduce(in, out, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  for (int i = 0; i < count; ++i) {
    if (out[i] != (float)size) MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  const double start = MPI_Wtime();
  for (int call = 0; call < calls; ++call) MPI_Allreduce(in, out, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  double seconds = (MPI_Wtime() - start) / calls;
  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  if (rank == 0) printf("mpi %f\n", seconds);
  free(in);
  MPI_Finalize();
}
