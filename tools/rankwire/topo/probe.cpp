#include <rankwire/peer.h>

#include <algorithm>
#include <memory>

#include "api/handle.hpp"
#include "rankwire/topo/topo.hpp"

namespace rw::tool::topo {
namespace {

using Peer = std::unique_ptr<rw_peer, void (*)(rw_peer*)>;

Status status_of(rw_status code) { return code == RW_OK ? Status() : api::last_failure(nullptr); }

class Prober {
 public:
  explicit Prober(const std::vector<int>& gpus) : gpus_(gpus), set_aside_(gpus.size()) {}

  /// `from` and `to` are CUDA's numbers.
  ProbedPair test(int from, int to) {
    ProbedPair pair = {gpus_[from], gpus_[to]};
    pair.detail = set_aside_[from].empty() ? set_aside_[to] : set_aside_[from];
    if (!pair.detail.empty()) return pair;

    const Status status = open_and_measure(from, to, pair);
    if (status.ok()) return pair;
    const bool hung = status.code() == RW_ERROR_TIMEOUT;
    pair.outcome = hung || status.code() == RW_ERROR_LINK ? Outcome::kFailed : Outcome::kUnknown;
    // The library names a pair by CUDA's numbers, which beside the report's own would mislead.
    pair.detail = status.error().reason();
    // Stuck work holds up all that follows it on its GPUs, and would get healthy pairs blamed.
    if (from == to) {
      set_aside_[from] = fmt::format("GPU {} did not pass on its own", pair.from);
    } else if (hung) {
      set_aside_[from] = set_aside_[to] = fmt::format("the test from GPU {} to GPU {} is stuck", pair.from, pair.to);
    }
    return pair;
  }

 private:
  Status open_and_measure(int from, int to, ProbedPair& pair) {
    int available = 1;
    if (from != to) RW_TRY(status_of(rw_peer_available(from, to, &available)));
    if (available == 0) {
      pair.detail = "CUDA offers no peer access";
      return {};
    }
    rw_peer* opened = nullptr;
    RW_TRY(status_of(rw_peer_open(from, to, &opened)));
    Peer peer(opened, rw_peer_release);
    rw_peer_link link = {sizeof link, RW_LINK_UNKNOWN, 0, 0};
    RW_TRY(status_of(rw_peer_describe(peer.get(), &link)));
    pair.outcome = Outcome::kPassed;
    pair.bandwidth_gbs = link.bandwidth_gbs;
    pair.latency_us = link.latency_us;
    if (from == to) contexts_.push_back(std::move(peer));
    return {};
  }

  const std::vector<int>& gpus_;
  std::vector<std::string> set_aside_;  ///< Why a GPU takes part in no more tests.
  std::vector<Peer> contexts_;          ///< Held, or CUDA would make each GPU's context anew for each pair.
};

}  // namespace

Result<std::vector<int>> ask_cuda_for_gpus(const Machine& machine) {
  int count = 0;
  RW_TRY(status_of(rw_device_count(&count)));
  std::vector<int> gpus;
  for (int device = 0; device < count; ++device) {
    char uuid[RW_UUID_BYTES] = {};
    RW_TRY(status_of(rw_device_uuid(device, uuid)));
    const std::optional<int> gpu = topology::find_gpu(machine, uuid);
    if (!gpu) return make_error(RW_ERROR_UNAVAILABLE, "CUDA has a GPU that NVML does not list, {}", uuid);
    gpus.push_back(*gpu);
  }
  return gpus;
}

std::vector<ProbedPair> probe_pairs(const std::vector<int>& gpus) {
  const int count = static_cast<int>(gpus.size());
  Prober prober(gpus);
  std::vector<ProbedPair> pairs;
  pairs.reserve(gpus.size() * gpus.size());
  for (int device = 0; device < count; ++device) pairs.push_back(prober.test(device, device));
  for (int from = 0; from < count; ++from) {
    for (int to = 0; to < count; ++to) {
      if (from != to) pairs.push_back(prober.test(from, to));
    }
  }
  std::ranges::stable_sort(pairs, {}, [](const ProbedPair& pair) { return GpuPair(pair.from, pair.to); });
  return pairs;
}

}  // namespace rw::tool::topo
