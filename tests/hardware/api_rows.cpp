#include "hardware/api_rows.hpp"

#include <fmt/ranges.h>
#include <rankwire/peer.h>

#include <algorithm>
#include <atomic>
#include <set>
#include <thread>

namespace rw::gpu {
namespace {

using namespace std::chrono_literals;

/// Ragged, and large enough for every channel and for several steps.
constexpr std::size_t kSmallCount = 5003;
constexpr std::size_t kLargeCount = 150'001;
constexpr std::size_t kPassedBytes = std::size_t{8} << 20;  ///< Above every default limit.
constexpr std::size_t kBulkBytes = std::size_t{40} << 20;

constexpr double kTargetOverNccl = 2.45;
constexpr double kTargetWhenPassedOn = 0.98;
constexpr double kShortTimeoutSeconds = 4;

struct Row {
  std::string_view key;
  std::string_view name;
  Outcome (*run)(Workbench& bench, const RankInfo& self);
  bool ends_communicator = false;
  const char* schedule = nullptr;
  const char* reduction = nullptr;
  double timeout = 0;
};

Outcome passed(const Status& status, const char* detail) { return status.ok() ? Outcome(detail) : status; }

bool says(const Workbench& bench, std::string_view words) {
  return std::string_view(rw_comm_device_reason(bench.comm())).find(words) != std::string_view::npos;
}

Outcome path(Workbench& bench, const RankInfo& self) {
  std::string detail = fmt::format("{} ranks: {}", bench.ranks(), rw_comm_device_reason(bench.comm()));
  for (int i = 0; const char* finding = rw_comm_device_finding(bench.comm(), i); ++i)
    detail += fmt::format("; {}", finding);
  const bool is_expected = self.path == "any" || bench.ranks() == 1 ||
                           self.path == rw_comm_device_transport(bench.comm(), 1) || bench.rank() != 0;
  return require(is_expected && rw_comm_device_finding(bench.comm(), 0) == nullptr, detail);
}

Outcome reductions(Workbench& bench, const RankInfo& /*seat*/) {
  return passed(try_every_reduction(bench, kSmallCount), "the host's bits for every type and operation");
}

Outcome factors(Workbench& bench, const RankInfo& /*seat*/) {
  return passed(try_factors(bench, kSmallCount), "every type, with factors on the host and on the GPU, and in a graph");
}

Outcome collectives(Workbench& bench, const RankInfo& /*seat*/) {
  return passed(try_every_collective(bench, bench.ranks() <= 4 ? kLargeCount : kLargeCount / bench.ranks()),
                "all 11, out of place, in place, unaligned and empty, with two-shot all-reduces");
}

Outcome sends(Workbench& bench, const RankInfo& /*seat*/) {
  return passed(try_sends(bench, kLargeCount), "alone, round a ring, in place, to oneself and in a group");
}

Outcome independent_sends(Workbench& bench, const RankInfo& /*seat*/) {
  if (bench.ranks() < 2) return skip("needs two ranks");
  if (rw_comm_device_transport(bench.comm(), (bench.rank() + 1) % bench.ranks()) == std::string_view("nccl")) {
    return skip("NCCL carries the sends, so they keep one order");
  }
  return passed(try_independent_sends(bench, kLargeCount),
                "a send, a receive and an all-reduce wait on three streams at once, also in a graph");
}

Outcome graph(Workbench& bench, const RankInfo& /*seat*/) {
  return passed(try_graph(bench, kSmallCount), "an exchange, an all-gather and an all-reduce, replayed on fresh data");
}

Outcome late_start(Workbench& bench, const RankInfo& /*seat*/) {
  const vendor::cuda::CudaScope scope = bench.device().enter();
  return passed(try_graph(bench, kSmallCount), "the first call started the GPUs, inside a capture");
}

/// Integers have one sum in any order.
Outcome fastest(Workbench& bench, const RankInfo& /*seat*/) {
  constexpr std::size_t kCount = std::size_t{1} << 19;
  RW_TRY(bench.compare("a sum by NCCL", RW_I32, kCount * sizeof(std::int32_t), [&](std::byte* memory, void* stream) {
    return rw_all_reduce(bench.comm(), memory, memory, kCount, RW_I32, RW_SUM, stream);
  }));
  const std::string reason = rw_comm_device_reason(bench.comm());
  if (!says(bench, "not NCCL")) return reason;
  return Error{rw_comm_device_finding(bench.comm(), 0) != nullptr ? RW_ERROR_LINK : RW_ERROR_UNAVAILABLE, reason};
}

Outcome bulk_sum(Workbench& bench, const RankInfo& /*seat*/) {
  const auto sum = [&](std::byte* memory, void* stream) {
    return rw_all_reduce(bench.comm(), memory, memory, kBulkBytes / sizeof(float) - 1, RW_F32, RW_SUM, stream);
  };
  return passed(bench.compare("a large sum", RW_F32, kBulkBytes, sum), "the host's bits, in several chunks");
}

/// The child has the ranks in reverse, and then loses its last.
Outcome regroup(Workbench& bench, const RankInfo& /*seat*/) {
  using Owner = std::unique_ptr<rw_comm, void (*)(rw_comm*)>;
  const auto try_on = [&](rw_comm* comm) -> Status {
    RW_ASSIGN(Workbench own, Workbench::create(comm, bench.device(), workbench_bytes(kSmallCount, bench.ranks())));
    void* zeros = nullptr;
    RW_TRY(own.check(rw_alloc_device(comm, kSmallCount, &zeros)));
    RW_TRY(own.compare("a sum of zeros", RW_U8, kSmallCount, [&](std::byte* memory, void* stream) {
      if (stream != nullptr) return rw_all_reduce(comm, zeros, memory, kSmallCount, RW_U8, RW_BOR, stream);
      std::fill_n(memory, kSmallCount, std::byte{0});
      return RW_OK;
    }));
    RW_TRY(try_graph(own, kSmallCount));
    return own.check(rw_barrier(comm, nullptr));
  };
  rw_comm* made = nullptr;
  RW_TRY(bench.check(rw_comm_split(bench.comm(), 0, -bench.rank(), &made)));
  const Owner child(made, rw_comm_destroy);
  RW_TRY(try_on(made));
  if (const int last = bench.ranks() - 1; rw_comm_rank(made) != last) {
    if (const rw_status status = rw_comm_shrink(child.get(), &last, 1, &made); status != RW_OK)
      return Error{status, rw_last_error(child.get())};
    RW_TRY(try_on(Owner(made, rw_comm_destroy).get()));
  }
  RW_TRY(bench.check(rw_barrier(bench.comm(), nullptr)));
  return std::string("rw_alloc_device and a graph, in a split and in a shrink");
}

rw_status enqueue_sum(const Workbench& bench) {
  return rw_all_reduce(bench.comm(), bench.memory(), bench.memory(), kSmallCount, RW_F32, RW_SUM, bench.stream());
}

/// The stream must end, and the communicator must have failed in this way.
Outcome expect_failure(const Workbench& bench, rw_status expected) {
  RW_TRY(bench.device().wait(bench.stream(), Deadline::after(15s)));
  for (const Deadline deadline = Deadline::after(15s); rw_comm_check(bench.comm()) == RW_OK && !deadline.passed();) {
    std::this_thread::sleep_for(1ms);
  }
  const rw_status status = rw_comm_check(bench.comm());
  return require(status == expected, fmt::format("{}: \"{}\"", rw_status_name(status), rw_last_error(bench.comm())));
}

Outcome deadline(Workbench& bench, const RankInfo& /*seat*/) {
  if (bench.rank() != 1) RW_TRY(bench.check(enqueue_sum(bench)));
  RW_ASSIGN(const std::string detail, expect_failure(bench, RW_ERROR_TIMEOUT));
  return require(detail.find("rank 1 is alive, but") != std::string::npos, detail);
}

Outcome abort_call(Workbench& bench, const RankInfo& /*seat*/) {
  if (bench.rank() == 1) {
    std::this_thread::sleep_for(300ms);
    rw_comm_abort(bench.comm(), "on purpose");
  } else {
    RW_TRY(bench.check(enqueue_sum(bench)));
  }
  return expect_failure(bench, RW_ERROR_ABORTED);
}

/// Rank 1 makes no call, so the first launch is still waiting when the second starts.
Outcome overlap(Workbench& bench, const RankInfo& /*seat*/) {
  RW_ASSIGN(const vendor::cuda::CudaStream other, bench.device().create_stream());
  RW_ASSIGN(const Graph graph, bench.capture([&] { return enqueue_sum(bench); }));
  if (bench.rank() == 0) {
    RW_TRY(bench.launch(graph, other.get()));
    RW_TRY(bench.check(enqueue_sum(bench)));
    RW_TRY(bench.device().wait(other.get(), Deadline::after(15s)));
  }
  return expect_failure(bench, RW_ERROR_MISMATCH);
}

/// What the handler of a held stream has been told, and whether it may return.
struct Hold {
  static void handle(void* context, const char* /*message*/) {
    Hold& hold = *static_cast<Hold*>(context);
    hold.is_told = true;
    while (!hold.may_return) std::this_thread::sleep_for(1ms);
  }

  std::atomic<bool> is_told = false;
  std::atomic<bool> may_return = false;
};

thread_local Hold own_hold;

Outcome held_stream(Workbench& bench, const RankInfo& /*seat*/) {
  if (bench.rank() == 0) RW_TRY(bench.check(enqueue_sum(bench)));
  static_cast<void>(rw_send_recv(bench.comm(), nullptr, 0, (bench.rank() + 1) % bench.ranks(), nullptr, 0,
                                 (bench.rank() + bench.ranks() - 1) % bench.ranks(), RW_U8, nullptr));
  if (bench.rank() == 1) rw_comm_abort(bench.comm(), "on purpose");
  if (bench.rank() != 0) {
    std::this_thread::sleep_for(1s);  // Freeing this rank's memory could wait for the held kernel, inside the driver.
    return expect_failure(bench, RW_ERROR_ABORTED);
  }
  for (const Deadline deadline = Deadline::after(15s); !own_hold.is_told && !deadline.passed();) {
    std::this_thread::sleep_for(1ms);
  }
  const bool is_held = bench.device().wait(bench.stream(), Deadline::after(300ms)).code() == RW_ERROR_TIMEOUT;
  own_hold.may_return = true;
  RW_TRY(expect_failure(bench, RW_ERROR_ABORTED).status());
  return require(own_hold.is_told && is_held,
                 fmt::format("the handler was {}called, and the stream {} meanwhile", own_hold.is_told ? "" : "not ",
                             is_held ? "stood still" : "went on"));
}

std::string describe(const Latency& latency) {
  return fmt::format("{:.1f} us alone and {:.1f} us in a run", latency.alone * 1e6, latency.in_a_run * 1e6);
}

Result<bool> has_gpu_each(const Workbench& bench) {
  using Uuid = std::array<char, RW_UUID_BYTES>;
  std::vector<Uuid> all(bench.ranks());
  bench.device().uuid().copy(all[bench.rank()].data(), RW_UUID_BYTES);
  RW_TRY(bench.check(rw_all_gather(bench.comm(), &all[bench.rank()], all.data(), sizeof(Uuid), RW_U8, nullptr)));
  return std::set(all.begin(), all.end()).size() == all.size();
}

/// How many times as long NCCL takes. There is a verdict only with a `target`, and with links between GPUs to time.
Outcome race(Workbench& bench, TimedCall call, std::optional<double> target) {
  RW_ASSIGN(const Latency ours, time_ours(bench, call));
  const std::string own = fmt::format("{} KiB: {}", call.bytes >> 10, describe(ours));
  RW_ASSIGN(const bool has_gpu_apiece, has_gpu_each(bench));
  if (!has_gpu_apiece && !says(bench, "NCCL above") && !says(bench, "is nccl"))
    return Error{kOnlyMeasured, own + "; the ranks share a GPU"};
  const Result<Latency> nccl = time_nccl(bench, call);
  if (!nccl.ok()) return Error{kOnlyMeasured, fmt::format("{}; {}", own, nccl.status().message())};
  const double alone = nccl->alone / ours.alone;
  const double in_a_run = nccl->in_a_run / ours.in_a_run;
  const std::string both =
      fmt::format("{}; NCCL {}, so {:.3f} and {:.3f} times as long", own, describe(*nccl), alone, in_a_run);
  if (!target || !has_gpu_apiece || bench.ranks() == 1) return Error{kOnlyMeasured, both};
  return require(std::min(alone, in_a_run) >= *target, fmt::format("{} (target {})", both, *target));
}

/// NCCL takes so little time over NVLink that only the other machines have a target.
Outcome speed(Workbench& bench, const RankInfo& /*seat*/) {
  const bool has_target =
      says(bench, "pinned host memory") && !says(bench, "for TCP") && !says(bench, "with GPUDirect");
  return race(bench, {false, 8192}, has_target ? std::optional(kTargetOverNccl) : std::nullopt);
}

Outcome exact_speed(Workbench& bench, const RankInfo& /*seat*/) { return race(bench, {false, kBulkBytes}, {}); }

Outcome passing_speed(Workbench& bench, const RankInfo& /*seat*/) {
  if (says(bench, "not NCCL")) return skip("{}", rw_comm_device_reason(bench.comm()));
  return race(bench, {true, kPassedBytes / bench.ranks() * bench.ranks()}, kTargetWhenPassedOn);
}

/// Each rank copies into the next one's memory, and back out of it.
Outcome peer_copies(Workbench& bench, const RankInfo& /*seat*/) {
  const auto check = [](rw_status status) {
    return status == RW_OK ? Status() : Error{status, rw_last_error(nullptr)};
  };
  struct Offer {
    rw_peer_ticket ticket;
    int device;
  } offer{{}, bench.device().ordinal()};
  constexpr std::size_t kBytes = kLargeCount;
  RW_TRY(check(rw_peer_export(bench.memory() + kBytes, &offer.ticket)));
  const int next = (bench.rank() + 1) % bench.ranks();
  const int previous = (bench.rank() + bench.ranks() - 1) % bench.ranks();
  RW_TRY(bench.check(
      rw_send_recv(bench.comm(), &offer, sizeof offer, previous, &offer, sizeof offer, next, RW_U8, nullptr)));

  rw_peer* opened = nullptr;
  RW_TRY(check(rw_peer_open(bench.device().ordinal(), offer.device, &opened)));
  const std::unique_ptr<rw_peer, void (*)(rw_peer*)> peer(opened, rw_peer_release);
  void* far = nullptr;
  RW_TRY(check(rw_peer_map(opened, &offer.ticket, &far)));
  Status copied;
  const Status compared = bench.compare("a peer copy", RW_U8, 3 * kBytes, [&](std::byte* memory, void* stream) {
    if (stream == nullptr) {
      std::copy_n(memory, kBytes, memory + 2 * kBytes);
      return rw_send_recv(bench.comm(), memory, kBytes, next, memory + kBytes, kBytes, previous, RW_U8, nullptr);
    }
    copied = check(rw_peer_send(opened, far, memory, kBytes, stream));
    if (copied.ok()) copied = check(rw_peer_recv(opened, memory + 2 * kBytes, far, kBytes, nullptr));
    return rw_barrier(bench.comm(), nullptr);
  });
  RW_TRY(copied);
  RW_TRY(compared);
  rw_peer_link link{};
  link.struct_size = sizeof link;
  RW_TRY(check(rw_peer_describe(opened, &link)));
  return fmt::format("{}, {:.0f} GB/s, {:.1f} us", std::array{"unknown", "one GPU", "NVLink", "PCIe"}[link.kind],
                     link.bandwidth_gbs, link.latency_us);
}

constexpr Row kRows[] = {{"path", "start-up", path},
                         {"reductions", "reductions", reductions},
                         {"collectives", "collectives", collectives, false, "two-shot"},
                         {"sends", "sends", sends},
                         {"factors", "premultiplied sums", factors},
                         {"independent", "independent sends", independent_sends},
                         {"graph", "graph replay", graph},
                         {"regroup", "split and shrink", regroup},
                         {"late", "device=auto", late_start},
                         {"fastest", "reduction=fastest", fastest, false, nullptr, "fastest"},
                         {"deadline", "deadline", deadline, true, nullptr, nullptr, kShortTimeoutSeconds},
                         {"abort", "abort", abort_call, true},
                         {"overlap", "overlapping launches", overlap, true},
                         {"hold", "held stream", held_stream, true},
                         {"speed", "small all-reduce", speed},
                         {"exact", "large exact all-reduce", exact_speed},
                         {"passed", "all-gather, passed on", passing_speed},
                         {"bulk", "pipelined exact sum", bulk_sum},
                         {"peer", "peer transport", peer_copies}};

Outcome run_on(rw_comm* comm, const vendor::cuda::CudaDevice& device, const Row& row, const RankInfo& self) {
  const std::size_t bytes = std::max(workbench_bytes(kLargeCount, rw_comm_size(comm)), 2 * kBulkBytes);
  RW_ASSIGN(Workbench bench, Workbench::create(comm, device, bytes));
  Outcome outcome = row.run(bench, self);
  if (row.ends_communicator) return outcome;
  // Rank 0 prints, so another rank's failure must reach it.
  const rw_status code = outcome.status().code();
  if (code != RW_OK && code != kOnlyMeasured && code != RW_ERROR_UNAVAILABLE && bench.rank() != 0 && row.run != speed &&
      row.run != passing_speed) {
    rw_comm_abort(comm, outcome.status().message().c_str());
  }
  if (bench.rank() == 0 && code != RW_OK && code != kOnlyMeasured) {
    rw_comm_abort(comm, nullptr);
    return outcome;
  }
  RW_TRY(bench.check(rw_barrier(comm, nullptr)));
  return outcome;
}

}  // namespace

void run_rows(const RankInfo& self, std::span<const std::string_view> names, Table& table) {
  std::unique_ptr<vendor::cuda::CudaDevice> device;  // Kept, so that the context outlives each row's communicator.
  for (const std::string_view& name : names) {
    const Row& row =
        *std::find_if(std::begin(kRows), std::end(kRows), [&](const Row& each) { return each.key == name; });
    const std::string title = fmt::format("{}: {}", self.title, row.name);
    rw_options options = RW_OPTIONS_INIT;
    options.rank = self.rank;
    options.size = self.ranks;
    options.device = row.run == late_start ? "auto" : self.device.c_str();
    options.schedule = row.schedule;
    options.reduction = row.reduction;
    options.timeout = row.timeout;
    options.independent_sends = row.run == independent_sends ? 1 : 0;
    if (row.run == held_stream) options.stream_hold = {&own_hold, Hold::handle};
    rw_comm* comm = nullptr;
    if (const rw_status status = rw_comm_create(&options, &comm); status != RW_OK) {
      if (self.rank == 0) table.check(title, Error{status, rw_last_error(nullptr)});
      if (&name == names.data()) return;  // The other rows would only repeat it.
      continue;
    }
    const auto attempt = [&]() -> Outcome {
      RW_ASSIGN(const vendor::cuda::CudaDriver* driver, vendor::cuda::CudaDriver::shared());
      if (!device) {
        RW_ASSIGN(device, vendor::cuda::CudaDevice::open(*driver, rw_comm_device(comm)));
      }
      return run_on(comm, *device, row, self);
    };
    const Outcome outcome = attempt();
    if (rw_comm_rank(comm) == 0 || (row.ends_communicator && !outcome.ok())) table.check(title, outcome);
    rw_comm_destroy(comm);
  }
}

}  // namespace rw::gpu
