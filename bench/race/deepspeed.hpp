// DeepSpeed's shared-memory all-reduce, which race.py fetches and compiles beside the race.
#pragma once

#include <mpi.h>
#include <omp.h>
#include <sched.h>
#include <sys/mman.h>

#include <span>
#include <string>

#include "torch_stand_in.hpp"

void shm_initialize(int size, int rank, char* address, char* port);
void all_reduce_outer_loop(torch::Tensor& data, size_t elements, int bytes);

namespace deepspeed {

/// Collective.
inline void start(int rank, int size) {
  int job = ::getpid();
  MPI_Bcast(&job, 1, MPI_INT, 0, MPI_COMM_WORLD);
  std::string address = "race";
  std::string port = std::to_string(job);
  shm_initialize(size, rank, address.data(), port.data());
  MPI_Barrier(MPI_COMM_WORLD);
  // DeepSpeed would leave its file in /dev/shm.
  const std::string prefix = "deepspeed_allreduce_buffer_" + std::to_string(::getuid());
  ::shm_unlink((prefix + "_" + address + "_" + port + "_" + std::to_string(rank)).c_str());
}

inline bool has_bf16() {
#if defined(__x86_64__)
  return __builtin_cpu_supports("avx512bw");
#else
  return true;
#endif
}

/// It works in place only.
inline void sum(std::span<float> values, bool is_bf16) {
  torch::Tensor tensor{values.data(), is_bf16 ? c10::ScalarType::BFloat16 : c10::ScalarType::Float};
  all_reduce_outer_loop(tensor, values.size() * (is_bf16 ? 2 : 1), static_cast<int>(values.size_bytes()));
}

inline cpu_set_t ranks_cpus;

/// Gives each OpenMP thread a core, as DeepSpeed's launcher does.
inline void start_threads() {
  ::sched_getaffinity(0, sizeof ranks_cpus, &ranks_cpus);
#pragma omp parallel
  {
    cpu_set_t own{};
    for (int cpu = 0, nth = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &ranks_cpus) && nth++ == omp_get_thread_num()) CPU_SET(cpu, &own);
    }
    ::sched_setaffinity(0, sizeof own, &own);
  }
}

/// They would spin on into the next contender's batch.
inline void end_threads() {
  omp_pause_resource_all(omp_pause_soft);
  ::sched_setaffinity(0, sizeof ranks_cpus, &ranks_cpus);
}

}  // namespace deepspeed
