#pragma once

#include <span>
#include <vector>

#include "calls/description.hpp"

namespace rw::calls {

/// Checks a call's arguments, which are those of rankwire.h, and describes it. Each function fills in `call` or says
/// what is wrong. A description's tables and factor are valid until the next call.
class Checker {
 public:
  Checker(int rank, int size);

  Status all_reduce(Description& call, const void* in, void* out, std::size_t count, rw_dtype type, rw_op op) const;
  Status reduce(Description& call, const void* in, void* out, std::size_t count, rw_dtype type, rw_op op,
                int root) const;
  Status broadcast(Description& call, const void* in, void* out, std::size_t count, rw_dtype type, int root) const;
  Status all_gather(Description& call, const void* in, void* out, std::size_t count, rw_dtype type) const;
  Status all_gather_v(Description& call, const void* in, void* out, const std::size_t* counts,
                      const std::size_t* offsets, rw_dtype type);
  Status reduce_scatter(Description& call, const void* in, void* out, std::size_t count, rw_dtype type, rw_op op) const;
  Status all_to_all(Description& call, const void* in, void* out, std::size_t count, rw_dtype type) const;
  Status all_to_all_v(Description& call, const void* in, const std::size_t* in_counts, const std::size_t* in_offsets,
                      void* out, const std::size_t* out_counts, const std::size_t* out_offsets, rw_dtype type);
  Status gather(Description& call, const void* in, void* out, std::size_t count, rw_dtype type, int root) const;
  Status scatter(Description& call, const void* in, void* out, std::size_t count, rw_dtype type, int root) const;
  Status barrier(Description& call) const;
  Status send(Description& call, const void* in, std::size_t count, rw_dtype type, int peer) const;
  Status recv(Description& call, void* out, std::size_t count, rw_dtype type, int peer) const;
  Status send_recv(Description& sent, Description& received, const void* in, std::size_t in_count, int to, void* out,
                   std::size_t out_count, int from, rw_dtype type) const;
  Status tagged_send(Description& call, const void* in, std::size_t count, rw_dtype type, int peer, int tag) const;
  Status tagged_recv(Description& call, void* out, std::size_t count, rw_dtype type, int source, int tag) const;

  Status set_factor(const void* factor, rw_dtype type, rw_residence residence);

 private:
  Status bind(Description& call, algorithms::Collective collective, const void* in, void* out, std::size_t count,
              rw_dtype type, rw_op op, int root) const;
  Status check_rank(const char* name, int rank) const;
  Status check_rare_op(Description& call, rw_dtype type, rw_op op) const;
  Status check_output_blocks(const char* name);

  int rank_;
  int size_;
  std::vector<Extent> in_table_;
  std::vector<Extent> out_table_;
  std::vector<int> by_offset_;
  reduce::Factor factor_;
};

}  // namespace rw::calls
