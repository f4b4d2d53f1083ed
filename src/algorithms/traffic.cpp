#include "algorithms/traffic.hpp"

#include <algorithm>

namespace rw::algorithms {
namespace {

/// Counts halves of a rank's block, since a transfer may be split over two ways.
class Meter {
 public:
  explicit Meter(const Layout& layout)
      : layout_(layout), hosts_(layout.hosts().size()), loads_(hosts_ * (layout.has_relays() ? hosts_ : 2)) {}

  /// From one rank to another. If two ways are equally short, each takes half.
  void add(int from_rank, int to_rank, std::size_t blocks) {
    for (const bool second_way : {false, true}) add_halves(from_rank, to_rank, blocks, second_way);
  }

  void add_halves(int from_rank, int to_rank, std::size_t halves, bool second_way = false) {
    const int to = layout_.host_of[to_rank];
    const auto amount = static_cast<std::int64_t>(halves);
    for (int from = layout_.host_of[from_rank]; from != to;) {
      const int next = layout_.has_relays() ? next_host(from, to, second_way) : to;
      if (layout_.has_relays()) {
        loads_[from * hosts_ + next] += amount;
      } else {
        loads_[from] += amount;
        loads_[hosts_ + to] += amount;
      }
      total_ += amount;
      from = next;
    }
  }

  /// Every rank sends each other one a block.
  void add_operands() {
    const Groups hosts = layout_.hosts();
    for (const std::vector<int>& from : hosts) {
      for (const std::vector<int>& to : hosts) add(from.front(), to.front(), from.size() * to.size());
    }
  }

  void add_running_results(const HostChain& chain, std::size_t widening) {
    for (std::size_t run = 1; run < chain.runs.size(); ++run) {
      const bool is_raw = run == 1 && chain.runs[0].size() == 1;
      add(chain.runs[run - 1].front(), chain.runs[run].front(), layout_.host_of.size() * (is_raw ? 1 : widening));
    }
  }

  Traffic traffic() const { return {*std::max_element(loads_.begin(), loads_.end()), total_}; }

 private:
  /// The nearest host on a shortest way; of several, the first or the last.
  int next_host(int from, int to, bool last) const {
    const std::vector<int>& distance = layout_.hops[from];
    int next = to;
    for (int host = 0; host < std::ssize(distance); ++host) {
      if (host == from || distance[host] + layout_.hops[host][to] != distance[to]) continue;
      if (distance[host] < distance[next] || (last && distance[host] == distance[next])) next = host;
    }
    return next;
  }

  const Layout& layout_;
  std::size_t hosts_;
  std::vector<std::int64_t> loads_;
  std::int64_t total_ = 0;
};

}  // namespace

Traffic reduce_scatter_traffic(const Layout& layout) {
  Meter meter(layout);
  meter.add_operands();
  return meter.traffic();
}

Traffic hierarchical_all_reduce_traffic(const Layout& layout) {
  Meter meter(layout);
  meter.add_operands();
  const Groups hosts = layout.hosts();
  for (int owner = 0; owner < std::ssize(layout.host_of); ++owner) {
    if (!layout.has_relays()) {
      for (const std::vector<int>& ranks : hosts) meter.add(owner, ranks.front(), 1);
      continue;
    }
    for (int rank = 0; rank < std::ssize(layout.host_of); ++rank) {
      for (int half = 0; half < 2 && rank != owner; ++half)
        meter.add_halves(layout.source(owner, rank, owner + half), rank, 1);
    }
  }
  return meter.traffic();
}

Traffic host_chain_all_reduce_traffic(const Layout& layout, const HostChain& chain, std::size_t widening) {
  Meter meter(layout);
  meter.add_running_results(chain, widening);
  const auto at_stop = [&](std::size_t stop) { return chain.runs[chain.way_back[stop]].front(); };
  for (std::size_t stop = 1; stop < chain.way_back.size(); ++stop)
    meter.add(at_stop(stop - 1), at_stop(stop), layout.host_of.size());
  return meter.traffic();
}

Traffic host_chain_reduce_scatter_traffic(const Layout& layout, const HostChain& chain, std::size_t widening) {
  Meter meter(layout);
  meter.add_running_results(chain, widening);
  for (const std::vector<int>& ranks : chain.hosts) meter.add(chain.runs.back().front(), ranks.front(), ranks.size());
  return meter.traffic();
}

}  // namespace rw::algorithms
