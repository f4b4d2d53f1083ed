#include <rankwire/inspect.h>

#include "api/handle.hpp"

namespace {

size_t copy_out(const std::string& bytes, void* buffer, size_t capacity) {
  if (buffer != nullptr) bytes.copy(static_cast<char*>(buffer), capacity);
  return bytes.size();
}

}  // namespace

size_t rw_comm_plan_inputs(const rw_comm* comm, void* buffer, size_t capacity) {
  std::size_t bytes = 0;
  rw::api::with_shared_comm(const_cast<rw_comm*>(comm), __func__, [&](const rw::comm::Communicator& communicator) {
    bytes = copy_out(rw::encode(communicator.plan().inputs()), buffer, capacity);
    return rw::Status();
  });
  return bytes;
}

rw_status rw_comm_time_rail(rw_comm* comm, const void* order, size_t order_bytes, void* outcome,
                            size_t* outcome_bytes) {
  return rw::api::collectively(comm, __func__, [&](rw::comm::Communicator& communicator) -> rw::Status {
    RW_TRY(rw::api::require(order, "order"));
    RW_TRY(rw::api::require(outcome_bytes, "outcome_bytes"));
    const auto decoded = rw::decode<rw::comm::connections::RailOrder>({static_cast<const char*>(order), order_bytes});
    if (!decoded) return rw::invalid_argument("the order is not from this version of the program");
    RW_ASSIGN(const rw::comm::connections::RailOutcome seen, communicator.time_rail(*decoded));
    *outcome_bytes = copy_out(rw::encode(seen), outcome, *outcome_bytes);
    return {};
  });
}

rw_status rw_comm_fail(rw_comm* comm, const rw_failure* failure) {
  return rw::api::with_shared_comm(comm, __func__, [&](rw::comm::Communicator& communicator) -> rw::Status {
    RW_TRY(rw::api::require(failure, "failure"));
    RW_TRY(rw::api::require(failure->message, "failure->message"));
    RW_ASSIGN(std::vector<int> ranks, communicator.read_ranks(failure->ranks, failure->rank_count, "failure->ranks"));
    if (failure->status == RW_OK) return rw::invalid_argument("failure->status is RW_OK");
    communicator.monitor().fail({failure->status, failure->message, std::move(ranks), failure->call});
    return {};
  });
}
