// Times one of Rankwire's collectives and MPI's in the same processes. race.py builds this once for each MPI and reads
// its output: one line for each size and contender, with the microseconds per call of every batch.
//
//   race CORES all_reduce|all_gather|reduce_scatter|broadcast|all_to_all|deepspeed_all_reduce BYTES...
//
// Each rank is bound to CORES of the allowed CPUs, or with 0 floats over them all. BYTES is the size of the larger
// buffer. Two ranks of one core each also time the machine's floor.
#include <mpi.h>
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <rankwire/rankwire.hpp>
#include <span>
#include <string>
#include <vector>

#include "floor.hpp"
#ifdef RACE_DEEPSPEED
#include "deepspeed.hpp"
#endif

namespace {

constexpr int kBatches = 21;
constexpr double kBatchMicroseconds = 5000;

struct Contender {
  const char* name;
  std::span<float> out;  ///< Checked after each batch, unless it is empty.
  std::function<void(int calls)> run;
  int calls = 2;
  std::vector<double> microseconds = {};
  void (*before_batch)() = [] {};
  void (*after_batch)() = [] {};
};

/// A real program has just produced its input, so the lines are in its own cache and in no peer's.
[[gnu::noinline]] void rewrite(float* in, std::size_t count, float value) {
  std::fill_n(in, count, value);
  asm volatile("" : : "r"(in) : "memory");
}

template <class Call>
Contender contender(const char* name, std::span<float> in, std::span<float> out, Call call) {
  return {name, out, [=](int calls) mutable {
            for (int left = calls; left > 0; --left) {
              rewrite(in.data(), in.size(), static_cast<float>(left));
              call();
            }
          }};
}

/// The slowest rank's time per call.
double time_batch(const Contender& contender) {
  contender.before_batch();
  contender.run(1);  // brings its buffers into the caches, and the ranks into step
  const auto start = std::chrono::steady_clock::now();
  contender.run(contender.calls);
  double microseconds = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  contender.after_batch();
  MPI_Allreduce(MPI_IN_PLACE, &microseconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return microseconds / contender.calls;
}

struct Buffers {
  using Memory = std::unique_ptr<float, decltype(&std::free)>;

  Buffers(rankwire::Comm& comm, std::size_t bytes)
      : count(bytes / sizeof(float)),
        in(allocate(bytes)),
        out(allocate(bytes)),
        shared_in(comm.alloc(bytes)),
        shared_out(comm.alloc(bytes)) {}

  static Memory allocate(std::size_t bytes) {
    return {static_cast<float*>(std::aligned_alloc(4096, (bytes / 4096 + 1) * 4096)), std::free};
  }

  std::size_t count;
  Memory in;
  Memory out;
  rankwire::Buffer shared_in;
  rankwire::Buffer shared_out;
};

std::vector<Contender> all_reduces(rankwire::Comm& comm, const Buffers& buffers) {
  const std::size_t count = buffers.count;
  const auto sum = [&](std::span<float> in, std::span<float> out, rw_dtype type) {
    const std::size_t elements = type == RW_BF16 ? 2 * count : count;
    return [=, &comm] { comm.all_reduce(in.data(), out.data(), elements, type, RW_SUM); };
  };
  const std::span in(buffers.in.get(), count);
  const std::span out(buffers.out.get(), count);
  const std::span alloc_in(buffers.shared_in.data<float>(), count);
  const std::span alloc_out(buffers.shared_out.data<float>(), count);
  return {
      contender("rewrite", in, {}, [] {}),
      contender(
          "mpi", in, out,
          [=] { MPI_Allreduce(in.data(), out.data(), static_cast<int>(count), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD); }),
      contender("f32", in, out, sum(in, out, RW_F32)),
      contender("bf16", in, {}, sum(in, out, RW_BF16)),
      contender("rewrite_alloc", alloc_in, {}, [] {}),
      contender("f32_alloc", alloc_in, alloc_out, sum(alloc_in, alloc_out, RW_F32)),
      contender("bf16_alloc", alloc_in, {}, sum(alloc_in, alloc_out, RW_BF16)),
  };
}

#ifdef RACE_DEEPSPEED
/// In place. An f32 of 1 is also a bf16 of 0 and one of 1, so the same check serves both types.
std::vector<Contender> against_deepspeed(rankwire::Comm& comm, const Buffers& buffers) {
  const std::span ordinary(buffers.in.get(), buffers.count);
  const std::span shared(buffers.shared_in.data<float>(), buffers.count);
  std::vector<Contender> contenders;
  for (const bool is_bf16 : {false, true}) {
    if (is_bf16 && !deepspeed::has_bf16()) break;
    const auto ours = [&](const char* name, std::span<float> values) {
      return contender(name, values, values, [=, &comm] {
        comm.all_reduce(values.data(), values.data(), values.size() * (is_bf16 ? 2 : 1), is_bf16 ? RW_BF16 : RW_F32,
                        RW_SUM);
      });
    };
    contenders.push_back(contender("rewrite", ordinary, {}, [] {}));
    contenders.push_back(contender(is_bf16 ? "deepspeed_bf16" : "deepspeed_f32", ordinary, ordinary,
                                   [=] { deepspeed::sum(ordinary, is_bf16); }));
    contenders.back().before_batch = deepspeed::start_threads;
    contenders.back().after_batch = deepspeed::end_threads;
    contenders.push_back(ours(is_bf16 ? "bf16" : "f32", ordinary));
    contenders.push_back(contender("rewrite_alloc", shared, {}, [] {}));
    contenders.push_back(ours(is_bf16 ? "bf16_alloc" : "f32_alloc", shared));
  }
  return contenders;
}
#endif

std::vector<Contender> others(rankwire::Comm& comm, const std::string& collective, const Buffers& buffers) {
#ifdef RACE_DEEPSPEED
  if (collective == "deepspeed_all_reduce") return against_deepspeed(comm, buffers);
#endif
  float* const in = buffers.in.get();
  float* const out = buffers.out.get();
  const auto whole = static_cast<int>(buffers.count);
  const int part = whole / comm.size();
  const auto race_of = [&](int in_count, int out_count, auto theirs, auto ours) {
    const std::span input(in, in_count);
    const std::span output(out, out_count);
    return std::vector{contender("rewrite", input, {}, [] {}), contender("mpi", input, output, theirs),
                       contender("f32", input, output, ours)};
  };
  if (collective == "all_gather") {
    return race_of(
        part, whole, [=] { MPI_Allgather(in, part, MPI_FLOAT, out, part, MPI_FLOAT, MPI_COMM_WORLD); },
        [=, &comm] { comm.all_gather(in, out, part, RW_F32); });
  }
  if (collective == "reduce_scatter") {
    return race_of(
        whole, part, [=] { MPI_Reduce_scatter_block(in, out, part, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD); },
        [=, &comm] { comm.reduce_scatter(in, out, part, RW_F32, RW_SUM); });
  }
  if (collective == "all_to_all") {
    return race_of(
        whole, whole, [=] { MPI_Alltoall(in, part, MPI_FLOAT, out, part, MPI_FLOAT, MPI_COMM_WORLD); },
        [=, &comm] { comm.all_to_all(in, out, part, RW_F32); });
  }
  if (collective != "broadcast") throw std::runtime_error("there is no race of " + collective);
  // Each rank is the root once in a call, so that no root can run ahead of its receivers.
  const auto from_each_root = [=, &comm](auto broadcast) {
    return [=, &comm] {
      for (int root = 0; root < comm.size(); ++root) broadcast(root == comm.rank() ? in : out, root);
    };
  };
  return race_of(
      whole, whole,
      from_each_root([=](float* data, int root) { MPI_Bcast(data, whole, MPI_FLOAT, root, MPI_COMM_WORLD); }),
      from_each_root([=, &comm](float* data, int root) { comm.broadcast(data, data, whole, RW_F32, root); }));
}

void add_floors(std::vector<Contender>& contenders, Floor& floor, const Buffers& buffers) {
  float* const out = buffers.out.get();
  const auto copier = [&floor, out](const char* name, auto copy) -> Contender {
    return {name, {}, [&floor, out, copy](int calls) {
              for (int left = calls; left > 0; --left) {
                rewrite(floor.held(), floor.count(), static_cast<float>(left));
                floor.copy_between_cores(out, copy);
              }
            }};
  };
  const std::span in(buffers.in.get(), floor.count());
  contenders.push_back(contender("rewrite_nothing", {}, {}, [] {}));
  contenders.push_back(contender("line", {}, {}, [&] { floor.exchange_line(); }));
  contenders.push_back(contender("patient_line", {}, {}, [&] { floor.exchange_line(2); }));
  contenders.push_back(contender("rewrite", in, {}, [] {}));
  contenders.push_back(copier("copy", std::memcpy));
  contenders.push_back(copier("copy_and_own", rw::copy_and_own));
  int is_allowed = floor.copy_through_kernel(out) ? 1 : 0;
  MPI_Allreduce(MPI_IN_PLACE, &is_allowed, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  if (is_allowed == 0) return;
  contenders.push_back(contender("kernel", in, {}, [&floor, out] { floor.copy_through_kernel(out); }));
}

void time_batches(std::vector<Contender>& contenders, float expected) {
  for (int batch = -3; batch < kBatches; ++batch) {
    for (Contender& contender : contenders) {
      std::ranges::fill(contender.out, 0.0F);
      const double microseconds = time_batch(contender);
      if (batch < 0) contender.calls = static_cast<int>(std::clamp(kBatchMicroseconds / microseconds, 3.0, 1e5));
      if (batch >= 0) contender.microseconds.push_back(microseconds);
      if (std::ranges::count(contender.out, expected) != std::ssize(contender.out)) {
        throw std::runtime_error(std::string(contender.name) + " gave a wrong result");
      }
    }
  }
}

void race(rankwire::Comm& comm, const std::string& collective, std::size_t bytes, bool with_floors) {
  const Buffers buffers(comm, bytes);
  std::vector<Contender> contenders =
      collective == "all_reduce" ? all_reduces(comm, buffers) : others(comm, collective, buffers);
  std::optional<Floor> floor;
  if (with_floors) {
    // What must reach each core.
    const bool moves_all = collective == "all_reduce" || collective == "broadcast";
    add_floors(contenders, floor.emplace(moves_all ? bytes : bytes / 2, buffers.in.get()), buffers);
  }
  // The last call's inputs are all 1.
  time_batches(contenders, collective.find("reduce") != std::string::npos ? static_cast<float>(comm.size()) : 1);
  if (comm.rank() != 0) return;
  for (const Contender& contender : contenders) {
    std::printf("race %zu %s", bytes, contender.name);
    for (const double microseconds : contender.microseconds) std::printf(" %.5f", microseconds);
    std::printf("\n");
  }
}

void bind_to_allowed_cpus(int first, int count) {
  cpu_set_t cpus;
  sched_getaffinity(0, sizeof cpus, &cpus);
  for (int cpu = 0, nth = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &cpus)) continue;
    if (nth < first || nth >= first + count) CPU_CLR(cpu, &cpus);
    ++nth;
  }
  sched_setaffinity(0, sizeof cpus, &cpus);
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  try {
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const int cores = argc > 1 ? std::stoi(argv[1]) : 0;
    if (cores != 0) bind_to_allowed_cpus(rank * cores, cores);
    rankwire::Comm comm;
    bool with_floors = cores == 1 && comm.size() == 2;
#ifdef RACE_DEEPSPEED
    deepspeed::start(rank, comm.size());
    with_floors = false;
#endif
    for (int i = 3; i < argc; ++i) race(comm, argv[2], std::stoul(argv[i]), with_floors);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "race: %s\n", error.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
}
