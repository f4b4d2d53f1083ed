#include "rankwire/devices/collective_backend.hpp"

#include "rankwire/devices/accelerator.hpp"
#include "reduce/types.hpp"

namespace rw::tool::devices {
namespace {

class LibraryBackend final : public CollectiveBackend {
 public:
  LibraryBackend(const Team& team, const Accelerator* gpu, void* stream) : team_(team), gpu_(gpu), stream_(stream) {}

  Status start(const CollectiveArguments& call) override { return team_.check(issue(call)); }

  Status send(const std::byte* in, std::size_t bytes, int peer) override {
    return team_.check(rw_send(team_.handle(), in, bytes, RW_U8, peer, stream_));
  }

  Status receive(std::byte* out, std::size_t bytes, int peer) override {
    return team_.check(rw_recv(team_.handle(), out, bytes, RW_U8, peer, stream_));
  }

  Status finish() override {
    if (gpu_ == nullptr) return {};
    Status waited = gpu_->wait();
    RW_TRY(team_.check(rw_comm_check(team_.handle())));
    return waited;
  }

 private:
  rw_status issue(const CollectiveArguments& call) const {
    rw_comm* const comm = team_.handle();
    const auto [collective, in, out, count, type, op, root] = call;
    switch (collective) {
      case TimedCollective::kAllReduce: return rw_all_reduce(comm, in, out, count, type, op, stream_);
      case TimedCollective::kReduce: return rw_reduce(comm, in, out, count, type, op, root, stream_);
      case TimedCollective::kBroadcast: return rw_broadcast(comm, in, out, count, type, root, stream_);
      case TimedCollective::kAllGather: return rw_all_gather(comm, in, out, count, type, stream_);
      case TimedCollective::kReduceScatter: return rw_reduce_scatter(comm, in, out, count, type, op, stream_);
      case TimedCollective::kAllToAll: return rw_all_to_all(comm, in, out, count, type, stream_);
      case TimedCollective::kGather: return rw_gather(comm, in, out, count, type, root, stream_);
      case TimedCollective::kScatter: return rw_scatter(comm, in, out, count, type, root, stream_);
      case TimedCollective::kSendRecv: break;
    }
    const int rank = team_.rank();
    const int ranks = team_.size();
    return rw_send_recv(comm, in, count, (rank + 1) % ranks, out, count, (rank + ranks - 1) % ranks, type, stream_);
  }

  const Team& team_;
  const Accelerator* gpu_;
  void* stream_;
};

class StagedBackend final : public CollectiveBackend {
 public:
  StagedBackend(const Team& team, const Accelerator& gpu) : team_(team), gpu_(gpu), on_host_(team, nullptr, nullptr) {}

  Status start(const CollectiveArguments& call) override {
    const TimedTraits& traits = traits_of(call.collective);
    const std::size_t block = call.count * reduce::kTypeBytes[call.type];
    RW_TRY(download(call.in, block * (traits.in_per_rank ? team_.size() : 1)));
    out_.resize(block * (traits.out_per_rank ? team_.size() : 1));
    RW_TRY(on_host_.start({call.collective, in_.data(), out_.data(), call.count, call.type, call.op, call.root}));
    return gpu_.copy(call.out, out_.data(), out_.size());
  }

  Status send(const std::byte* in, std::size_t bytes, int peer) override {
    RW_TRY(download(in, bytes));
    return on_host_.send(in_.data(), bytes, peer);
  }

  Status receive(std::byte* out, std::size_t bytes, int peer) override {
    out_.resize(bytes);
    RW_TRY(on_host_.receive(out_.data(), bytes, peer));
    return gpu_.copy(out, out_.data(), bytes);
  }

  Status finish() override { return {}; }

 private:
  Status download(const std::byte* in, std::size_t bytes) {
    in_.resize(bytes);
    return gpu_.copy(in_.data(), in, bytes);
  }

  const Team& team_;
  const Accelerator& gpu_;
  LibraryBackend on_host_;
  std::vector<std::byte> in_;
  std::vector<std::byte> out_;
};

}  // namespace

Result<std::unique_ptr<CollectiveBackend>> make_backend(const Team& team, const Accelerator* gpu) {
  return gpu != nullptr ? gpu->make_backend(team) : make_library_backend(team, nullptr, nullptr);
}

std::unique_ptr<CollectiveBackend> make_library_backend(const Team& team, const Accelerator* gpu, void* stream) {
  return std::make_unique<LibraryBackend>(team, gpu, stream);
}

std::unique_ptr<CollectiveBackend> make_staged_backend(const Team& team, const Accelerator& gpu) {
  return std::make_unique<StagedBackend>(team, gpu);
}

}  // namespace rw::tool::devices
