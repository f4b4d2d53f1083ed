// The sequences of calls that llama.cpp (ggml-cuda.cu) and nccl-tests 2.19 make.
#include "dropin/client.hpp"

namespace rw::test {
namespace {

void in_group(std::span<Client> clients, const std::function<void(Client&, std::size_t)>& call) {
  check(ncclGroupStart());
  for (std::size_t i = 0; i < clients.size(); ++i) call(clients[i], i);
  check(settle(clients[0].comm, ncclGroupEnd()));
}

/// Every sum, product and average of these is exact in fp8 too, or rounds alike in any order.
int operand(int rank, std::size_t i) { return (i + rank) % 3 == 0 ? 2 : 1; }

struct Case {
  const char* name;
  bool has_block_for_each_in;
  bool has_block_for_each_out;
  std::function<ncclResult_t(const Client&, const std::byte* in, std::byte* out)> call;
  std::function<Bytes(int rank)> expected;  ///< Empty where the rank gets nothing.
  bool works_in_place = true;
};

class NcclTests {
 public:
  NcclTests(std::span<Client> clients, ncclDataType_t type, std::size_t count)
      : clients_(clients),
        type_(type),
        count_(count),
        size_(clients[0].size),
        block_bytes_(count * reduce::kTypeBytes[kOwnTypes[type]]) {
    for (Client& client : clients) buffers_.push_back(client.upload(Bytes(2 * size_ * block_bytes_)));
  }

  void run_reductions() {
    const int root = size_ - 1;
    for (const auto& [op, own] :
         {std::pair(ncclSum, RW_SUM), {ncclProd, RW_PROD}, {ncclMax, RW_MAX}, {ncclMin, RW_MIN}, {ncclAvg, RW_AVG}}) {
      run({"all_reduce", false, false,
           [&, op = op](auto& c, auto* in, auto* out) {
             return ncclAllReduce(in, out, count_, type_, op, c.comm, c.stream);
           },
           [&, own = own](int) { return fold(0, own); }});
    }
    run({"reduce", false, false,
         [&](auto& c, auto* in, auto* out) {
           return ncclReduce(in, out, count_, type_, ncclSum, root, c.comm, c.stream);
         },
         [&](int rank) { return rank == root ? fold(0, RW_SUM) : Bytes(); }});
    run({"reduce_scatter", true, false,
         [&](auto& c, auto* in, auto* out) {
           return ncclReduceScatter(in, out, count_, type_, ncclSum, c.comm, c.stream);
         },
         [&](int rank) { return fold(rank, RW_SUM); }});
    // The operation is made and destroyed inside the group, and each rank has its own factor.
    const auto premultiplied = [&](const Client& c, const std::byte* in, std::byte* out) {
      Bytes factor = elements(type_, 1, [&](std::size_t) { return c.rank % 2 + 1; });
      ncclRedOp_t op = ncclSum;
      check(ncclRedOpCreatePreMulSum(&op, factor.data(), type_, ncclScalarHostImmediate, c.comm));
      check(ncclAllReduce(in, out, count_, type_, op, c.comm, c.stream));
      return ncclRedOpDestroy(op, c.comm);
    };
    run({"mulsum", false, false, premultiplied, [&](int) { return fold(0, RW_SUM, true); }});
  }

  void run_movements() {
    const int root = size_ - 1;
    run({"all_gather", false, true,
         [&](auto& c, auto* in, auto* out) { return ncclAllGather(in, out, count_, type_, c.comm, c.stream); },
         [&](int) { return gathered(0); }});
    run({"broadcast", false, false,
         [&](auto& c, auto* in, auto* out) {
           return in == out ? ncclBcast(out, count_, type_, root, c.comm, c.stream)
                            : ncclBroadcast(c.rank == root ? in : nullptr, out, count_, type_, root, c.comm, c.stream);
         },
         [&](int) { return block(root, 0); }});
    const auto by_sends = [&](const Client& c, const std::byte* in, std::byte* out) {
      check(ncclGroupStart());
      for (int peer = 0; peer < size_; ++peer) {
        check(ncclSend(in + peer * block_bytes_, count_, type_, peer, c.comm, c.stream));
        check(ncclRecv(out + peer * block_bytes_, count_, type_, peer, c.comm, c.stream));
      }
      return ncclGroupEnd();
    };
    run({"alltoall by sends", true, true, by_sends, [&](int rank) { return gathered(rank); }, false});
    run({"alltoall", true, true,
         [&](auto& c, auto* in, auto* out) { return ncclAlltoAll(in, out, count_, type_, c.comm, c.stream); },
         [&](int rank) { return gathered(rank); }, false});
    run({"gather", false, true,
         [&](auto& c, auto* in, auto* out) { return ncclGather(in, out, count_, type_, root, c.comm, c.stream); },
         [&](int rank) { return rank == root ? gathered(0) : Bytes(); }});
    run({"scatter", true, false,
         [&](auto& c, auto* in, auto* out) { return ncclScatter(in, out, count_, type_, root, c.comm, c.stream); },
         [&](int rank) { return block(root, rank); }});
  }

  /// With -G, one thread captures on all of its streams at once.
  void run_graph() {
    for (const Client& client : clients_) {
      const auto scope = client.enter();
      check(cuStreamBeginCapture(client.stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    }
    in_group(clients_, [&](Client& c, std::size_t i) {
      check(ncclAllReduce(buffers_[i], buffers_[i], count_, type_, ncclSum, c.comm, c.stream));
    });
    std::vector<CUgraphExec> graphs(clients_.size());
    for (std::size_t i = 0; i < clients_.size(); ++i) {
      const auto scope = clients_[i].enter();
      CUgraph graph = nullptr;
      check(cuStreamEndCapture(clients_[i].stream, &graph));
      check(cuGraphInstantiate(&graphs[i], graph, 0));
      check(cuGraphDestroy(graph));
    }
    for (int launch = 0; launch < 2; ++launch) {
      for (std::size_t i = 0; i < clients_.size(); ++i) {
        const auto scope = clients_[i].enter();
        clients_[i].write(buffers_[i], block(clients_[i].rank, launch));
        check(cuGraphLaunch(graphs[i], clients_[i].stream));
      }
      for (std::size_t i = 0; i < clients_.size(); ++i) expect("graph", clients_[i], buffers_[i], fold(launch, RW_SUM));
    }
    for (CUgraphExec graph : graphs) check(cuGraphExecDestroy(graph));
  }

 private:
  Bytes block(int rank, int index, int factor = 1) const {
    return elements(type_, count_, [&](std::size_t i) { return factor * operand(rank, i + index); });
  }

  Bytes fold(int index, rw_op op, bool has_factors = false) const {
    std::vector<Bytes> parts;
    for (int rank = 0; rank < size_; ++rank) parts.push_back(block(rank, index, has_factors ? rank % 2 + 1 : 1));
    return gpu::fold_on_host(parts, kOwnTypes[type_], op);
  }

  Bytes joined(int blocks, const std::function<Bytes(int)>& part) const {
    Bytes all;
    for (int i = 0; i < blocks; ++i) std::ranges::copy(part(i), std::back_inserter(all));
    return all;
  }

  Bytes gathered(int index) const {
    return joined(size_, [&](int rank) { return block(rank, index); });
  }

  void expect(const char* name, const Client& client, const std::byte* out, const Bytes& expected) const {
    if (client.read(out, expected.size()) != expected)
      throw std::runtime_error(
          fmt::format("{} of type {} is wrong on rank {}", name, static_cast<int>(type_), client.rank));
  }

  void run(const Case& test) {
    for (const bool is_in_place : {false, true}) {
      if (is_in_place && !test.works_in_place) continue;
      std::vector<std::pair<std::byte*, std::byte*>> places;
      for (std::size_t i = 0; i < clients_.size(); ++i) {
        const int rank = clients_[i].rank;
        const auto own_block = [&](bool of_many) { return buffers_[i] + (of_many ? rank * block_bytes_ : 0); };
        std::byte* const in = own_block(is_in_place && test.has_block_for_each_out);
        places.emplace_back(in,
                            is_in_place ? own_block(test.has_block_for_each_in) : buffers_[i] + size_ * block_bytes_);
        clients_[i].write(buffers_[i], Bytes(2 * size_ * block_bytes_));
        clients_[i].write(
            in, joined(test.has_block_for_each_in ? size_ : 1, [&](int index) { return block(rank, index); }));
      }
      in_group(clients_,
               [&](Client& client, std::size_t i) { check(test.call(client, places[i].first, places[i].second)); });
      for (std::size_t i = 0; i < clients_.size(); ++i)
        expect(test.name, clients_[i], places[i].second, test.expected(clients_[i].rank));
    }
  }

  std::span<Client> clients_;
  ncclDataType_t type_;
  std::size_t count_;
  int size_;
  std::size_t block_bytes_;
  std::vector<std::byte*> buffers_;
};

}  // namespace

void replay_llama_cpp(std::span<Client> clients) {
  const int size = clients[0].size;
  for (const auto& [type, count] : {std::pair(ncclFloat, 4096),
                                    {ncclBfloat16, size <= 2   ? 32768
                                                   : size == 3 ? 131072
                                                               : 262144}}) {
    std::vector<std::byte*> buffers;
    for (Client& client : clients)
      buffers.push_back(client.upload(elements(type, count, [&](std::size_t) { return client.rank + 1; })));
    in_group(clients, [&, type = type, count = count](Client& client, std::size_t i) {
      check(ncclAllReduce(buffers[i], buffers[i], count, type, ncclSum, client.comm, client.stream));
    });
    const Bytes expected = elements(type, count, [&](std::size_t) { return size * (size + 1) / 2; });
    for (std::size_t i = 0; i < clients.size(); ++i) {
      if (clients[i].read(buffers[i], expected.size()) != expected)
        throw std::runtime_error("a sum of llama.cpp's is wrong");
    }
  }
}

void replay_nccl_tests(std::span<Client> clients, std::span<const ncclDataType_t> types, std::size_t count) {
  for (const ncclDataType_t type : types) {
    NcclTests tests(clients, type, count);
    tests.run_reductions();
    if (type != types.back()) continue;
    tests.run_movements();
    tests.run_graph();
  }
}

}  // namespace rw::test
