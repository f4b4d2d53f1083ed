// The generators for hosts with several ranks.
#include <numeric>

#include "algorithms/builder.hpp"
#include "algorithms/generate.hpp"

namespace rw::algorithms {
namespace {

/// Where a rank is among some groups.
struct Position {
  Position(const Groups& groups, int rank) {
    while ((place = position_in(groups[group], rank)) == std::ssize(groups[group])) ++group;
  }

  int group = 0;
  int place = 0;
};

/// One rank's steps on the way of the running results.
class ChainWriter {
 public:
  ChainWriter(Builder& build, const HostChain& chain)
      : position(chain.runs, build.rank), build_(build), chain_(chain), run_(chain.runs[position.group]) {
    build.schedule.has_partials = true;
  }

  bool has_lane() const { return position.place < chain_.lanes; }
  bool is_last() const { return position.group + 1 == std::ssize(chain_.runs); }

  /// Gives each other lane of the run our operand: block `blocks[lane]`, unless that is negative.
  void send_operands(const std::vector<int>& blocks) {
    for (int i = 1; i <= chain_.lanes; ++i) {
      const int lane = (position.place + i) % chain_.lanes;
      if (lane != position.place && blocks[lane] >= 0) build_.send(run_[lane], input(blocks[lane]));
    }
  }

  /// Adds the run's operands to our lane's running result, and passes that on. The last run finishes it into `result`.
  void fold(int block, Range result) {
    const bool starts_raw = chain_.runs.front().size() == 1;
    if (position.group == 0 && starts_raw) {
      build_.send(neighbour(+1), input(block));
      return;
    }
    std::vector<Range> operands;
    if (position.group > 0) operands.push_back(inbox(neighbour(-1)));
    for (const int rank : run_) operands.push_back(rank == build_.rank ? input(block) : inbox(rank));
    Step& fold = build_.fold(std::move(operands), is_last() ? result : scratch());
    fold.measure = input(block);
    fold.resumes = position.group > (starts_raw ? 1 : 0);
    fold.partial = !is_last();
    if (is_last()) return;
    Step& send = build_.send(neighbour(+1), scratch());
    send.measure = input(block);
    send.partial = true;
  }

  const Position position;

 private:
  int neighbour(int direction) const { return chain_.runs[position.group + direction][position.place]; }

  Builder& build_;
  const HostChain& chain_;
  const std::vector<int>& run_;
};

/// Gives every rank each rank's output block. A block goes to one rank of each other host, which hands it round there.
/// A host's ranks do that in one order, a block each at a time, so a channel between them never has to hold two.
void share_blocks(Builder& build, const Groups& hosts) {
  const Position position(hosts, build.rank);
  const int count = static_cast<int>(hosts.size());
  const std::vector<int>& local = hosts[position.group];
  const int width = static_cast<int>(local.size());
  for (int i = 1; i < count; ++i) {
    const std::vector<int>& others = hosts[(position.group + i) % count];
    build.send(others[position.place % others.size()], output(build.rank));
  }
  build.trail_by(kNetworkLag);
  for (int i = 0; i < count; ++i) {
    const std::vector<int>& owners = hosts[(position.group - i + count) % count];
    for (int first = 0; first < std::ssize(owners); first += width) {
      const auto has_block = [&](int place) { return first + place < std::ssize(owners); };
      if (has_block(position.place)) {
        const int owner = owners[first + position.place];
        if (owner != build.rank) build.receive(owner, output(owner));
        for (int k = 1; k < width; ++k) build.send(local[(position.place + k) % width], output(owner));
      }
      for (int k = 1; k < width; ++k) {
        const int place = (position.place - k + width) % width;
        if (has_block(place)) build.receive(local[place], output(owners[first + place]));
      }
    }
  }
}

/// Adds our part in a broadcast from the first of `ranks` to the rest.
void pass_down(Builder& build, Algorithm algorithm, const std::vector<int>& ranks, Range source) {
  const RankInfo among{position_in(ranks, build.rank), static_cast<int>(ranks.size())};
  if (among.rank == among.size) return;
  for (const Step& step : broadcast_schedule(algorithm, among, 0).steps) {
    if (step.action == Action::kReceive) build.receive(ranks[step.peer], output());
    if (step.action == Action::kSend) build.send(ranks[step.peer], source);
  }
}

}  // namespace

/// Slice j is lane j's. Its running result passes through the runs in order, and the last rounds it. It then goes back
/// through the hosts, and is handed round in each. With one run a host, the network carries 2(H - 1) arrays of f32.
///
/// Take each rank's lags to start from kNetworkLag times its run's number. Then every message is read in a later round
/// than it was sent in, so nothing deadlocks. Within a host that is the next round, and a channel carries an operand
/// and a result each round, so it holds at most four. In place it is safe because a result follows from all its
/// operands.
Schedule host_chain_all_reduce_schedule(RankInfo self, const HostChain& chain) {
  Builder build(self);
  build.schedule.slices = chain.lanes;
  ChainWriter writer(build, chain);
  const int lane = writer.position.place;
  std::vector<int> slices(chain.lanes);
  std::iota(slices.begin(), slices.end(), 0);
  writer.send_operands(slices);
  build.trail_by(1);
  if (writer.has_lane()) writer.fold(lane, output(lane));

  const std::vector<int>& local = chain.hosts[Position(chain.hosts, self.rank).group];
  const int last_run = Position(chain.runs, local.back()).group;
  const int stop = position_in(chain.way_back, last_run);
  build.trail_by(kNetworkLag * (chain.way_back.front() - writer.position.group + stop));
  if (writer.has_lane() && writer.position.group == last_run) {
    const auto at_stop = [&](int which) { return chain.runs[chain.way_back[which]][lane]; };
    if (stop > 0) build.receive(at_stop(stop - 1), output(lane));
    if (stop + 1 < std::ssize(chain.way_back)) build.send(at_stop(stop + 1), output(lane));
    for (const int peer : local) {
      if (peer != self.rank) build.send(peer, output(lane));
    }
  }
  build.trail_by(1);
  for (const int slice : slices) {
    if (const int peer = chain.runs[last_run][slice]; peer != self.rank) build.receive(peer, output(slice));
  }
  return std::move(build.schedule);
}

/// The blocks pass through the runs in turn, one to a lane, and the last run sends each to its owner. A block of the
/// last run takes its owner's lane, so that a result never shares a channel with operands.
Schedule host_chain_reduce_scatter_schedule(RankInfo self, const HostChain& chain) {
  std::vector<int> owners;
  for (auto run = chain.runs.rbegin(); run != chain.runs.rend(); ++run)
    owners.insert(owners.end(), run->begin(), run->end());
  owners.resize((owners.size() + chain.lanes - 1) / chain.lanes * chain.lanes, -1);

  Builder build(self);
  ChainWriter writer(build, chain);
  for (auto first = owners.begin(); first != owners.end(); first += chain.lanes) {
    writer.send_operands({first, first + chain.lanes});
    const int owner = writer.has_lane() ? first[writer.position.place] : -1;
    if (owner < 0) continue;
    writer.fold(owner, owner == self.rank ? output() : scratch());
    if (writer.is_last() && owner != self.rank) build.send(owner, scratch());
  }
  build.trail_by(kNetworkLag);
  const int finisher = chain.runs.back()[position_in(owners, self.rank) % chain.lanes];
  if (finisher != self.rank) build.receive(finisher, output());
  return std::move(build.schedule);
}

/// Two-shot, but each result enters a host once. Operands travel raw, so it serves ranks in any order, and narrow
/// types.
Schedule hierarchical_all_reduce_schedule(RankInfo self, const Groups& hosts) {
  Builder fold(self);
  for (const int peer : fold.peers_upward()) fold.send(peer, input(peer));
  fold.trail_by(kNetworkLag);
  fold.fold(fold.inboxes_and(input(self.rank)), output(self.rank));
  Builder gather(self);
  share_blocks(gather, hosts);
  fold.schedule.slices = self.size;
  fold.schedule.sequel = std::make_shared<const Schedule>(std::move(gather.schedule));
  return std::move(fold.schedule);
}

Schedule hierarchical_all_gather_schedule(RankInfo self, const Groups& hosts) {
  Builder build(self);
  build.copy(input(), output(self.rank));
  share_blocks(build, hosts);
  return std::move(build.schedule);
}

/// The algorithm runs among one rank of each host, and then within each host.
Schedule hierarchical_broadcast_schedule(Algorithm algorithm, RankInfo self, const Groups& hosts, int root) {
  const Position origin(hosts, root);
  std::vector<int> leaders = {root};
  for (std::size_t i = 1; i < hosts.size(); ++i) leaders.push_back(hosts[(origin.group + i) % hosts.size()].front());
  const int host = Position(hosts, self.rank).group;
  std::vector<int> local = hosts[host];
  if (host == origin.group) std::rotate(local.begin(), local.begin() + origin.place, local.end());

  Builder build(self);
  const Range source = self.rank == root ? input() : output();
  pass_down(build, algorithm, leaders, source);
  pass_down(build, algorithm, local, source);
  if (self.rank == root) build.copy(input(), output());
  return std::move(build.schedule);
}

}  // namespace rw::algorithms
