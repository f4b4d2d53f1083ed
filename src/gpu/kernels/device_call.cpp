#include "gpu/kernels/device_call.hpp"

#include "reduce/types.hpp"

namespace rw::gpu {

void DeviceCall::lay_out(int rank, int ranks) {
  longest = signature.count * kTypeBytes[signature.type()];
  sends.assign(is_point_to_point(kind()) ? 0 : ranks, {});
  receives.assign(sends.size(), {});
  const int root = signature.root();
  const Part whole{0, longest};
  const auto only_if = [](bool condition, Part part) { return condition ? part : Part{}; };
  for (int other = 0; other < std::ssize(sends); ++other) {
    const Part block{other * longest, longest};
    const auto set = [&](Part sent, Part received) {
      sends[other] = sent;
      receives[other] = received;
    };
    switch (kind()) {
      case Collective::kAllReduce: set(whole, whole); break;
      case Collective::kReduce: set(only_if(other == root, whole), only_if(rank == root, whole)); break;
      case Collective::kReduceScatter: set(block, whole); break;
      case Collective::kBroadcast: set(only_if(rank == root, whole), only_if(other == root, whole)); break;
      case Collective::kAllGather: set(whole, block); break;
      case Collective::kAllToAll: set(block, block); break;
      case Collective::kGather: set(only_if(other == root, whole), only_if(rank == root, block)); break;
      case Collective::kScatter: set(only_if(rank == root, block), only_if(other == root, whole)); break;
      default: break;
    }
  }
}

void DeviceCall::take(const Task& task, int rank, int ranks) {
  signature = task.signature;
  in = task.in;
  out = task.out;
  lay_out(rank, ranks);
  if (kind() != Collective::kAllGatherV && kind() != Collective::kAllToAllV) return;

  const auto part = [](Extent extent) { return Part{extent.offset, extent.bytes}; };
  longest = 0;
  for (int other = 0; other < ranks; ++other) {
    sends[other] =
        kind() == Collective::kAllToAllV ? part(task.in_blocks[other]) : Part{0, task.out_blocks[rank].bytes};
    receives[other] = part(task.out_blocks[other]);
    longest = std::max({longest, sends[other].bytes, receives[other].bytes});
  }
}

}  // namespace rw::gpu
