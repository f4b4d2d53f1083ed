// The C API's calls that move data. Each hands its arguments to the Checker, and the description to the Engine or,
// with a stream, to the DeviceCalls.
#include "api/handle.hpp"

using rw::Status;
using rw::comm::Communicator;
using rw::host::Task;

namespace {

template <auto A, auto B>
constexpr bool kIsSame = false;
template <auto A>
constexpr bool kIsSame<A, A> = true;

template <auto Build>
constexpr bool kIsReceive = kIsSame<Build, &rw::calls::Checker::recv>;

template <auto Build>
constexpr bool kIsPointToPoint =
    kIsReceive<Build> || kIsSame<Build, &rw::calls::Checker::send> || kIsSame<Build, &rw::calls::Checker::tagged_send>;

/// It takes the peer's next message, and would pass over those that have been set aside.
rw::Status check_plain_receive(rw::comm::Communicator& communicator) {
  if (!communicator.engine().has_tagged_receives()) return {};
  return rw::invalid_argument("this rank has made a tagged receive on comm; use rw_irecv_tagged with the tag 0");
}

rw::Result<rw::Duration> read_seconds(double seconds) {
  if (seconds >= 0 && seconds <= 1e9) return rw::from_seconds(seconds);
  return rw::invalid_argument("seconds is {}; it must be from 0 to 1e9", seconds);
}

rw_status wait_for(rw_comm* comm, const char* function, rw_request* request, double seconds, int* done) {
  return rw::api::with_comm(comm, function, [&](rw::comm::Communicator& communicator) -> rw::Status {
    RW_TRY(rw::api::require(done, "done"));
    *done = 0;
    RW_ASSIGN(const rw::Duration patience, read_seconds(seconds));
    bool is_done = false;
    rw::Status status =
        communicator.engine().wait_for(reinterpret_cast<rw::host::Request*>(request), patience, is_done);
    *done = is_done ? 1 : 0;
    return status;
  });
}

rw::Status begin(rw::comm::Communicator& communicator, std::span<rw::host::Task> tasks, rw_request** request) {
  for (rw::host::Task& task : tasks) communicator.scheduler().schedule(task);
  RW_ASSIGN(rw::host::Request * started, communicator.engine().start(tasks));
  *request = reinterpret_cast<rw_request*>(started);
  return {};
}

rw::Status clear(rw_request** request) {
  RW_TRY(rw::api::require(request, "request"));
  *request = nullptr;
  return {};
}

template <auto Build, class Body>
[[gnu::always_inline]] inline rw_status enter(rw_comm* comm, const char* function, Body body) {
  if constexpr (kIsPointToPoint<Build>) {
    return rw::api::with_comm(comm, function, body);
  } else {
    return rw::api::collectively(comm, function, body);
  }
}

template <auto Build, class... Arguments>
rw_status run(rw_comm* comm, const char* function, void* stream, Arguments... arguments) {
  return enter<Build>(comm, function, [&](rw::comm::Communicator& communicator) -> rw::Status {
    rw::host::Task task;
    RW_TRY((communicator.checker().*Build)(task, arguments...));
    if (stream != nullptr) [[unlikely]]
      return comm->device.submit({&task}, stream);
    if (kIsReceive<Build>) RW_TRY(check_plain_receive(communicator));
    communicator.scheduler().schedule(task);
    return communicator.engine().run(task);
  });
}

template <auto Build, class... Arguments>
rw_status start(rw_comm* comm, const char* function, rw_request** request, Arguments... arguments) {
  return enter<Build>(comm, function, [&](rw::comm::Communicator& communicator) -> rw::Status {
    RW_TRY(clear(request));
    rw::host::Task task;
    RW_TRY((communicator.checker().*Build)(task, arguments...));
    if (kIsReceive<Build>) RW_TRY(check_plain_receive(communicator));
    return begin(communicator, {&task, 1}, request);
  });
}

}  // namespace

rw_status rw_all_reduce(rw_comm* comm, const void* in, void* out, size_t count, rw_dtype type, rw_op op, void* stream) {
  return run<&rw::calls::Checker::all_reduce>(comm, __func__, stream, in, out, count, type, op);
}

rw_status rw_iall_reduce(rw_comm* comm, const void* in, void* out, size_t count, rw_dtype type, rw_op op,
                         rw_request** request) {
  return start<&rw::calls::Checker::all_reduce>(comm, __func__, request, in, out, count, type, op);
}

rw_status rw_reduce(rw_comm* comm, const void* in, void* out, size_t count, rw_dtype type, rw_op op, int root,
                    void* stream) {
  return run<&rw::calls::Checker::reduce>(comm, __func__, stream, in, out, count, type, op, root);
}

rw_status rw_ireduce(rw_comm* comm, const void* in, void* out, size_t count, rw_dtype type, rw_op op, int root,
                     rw_request** request) {
  return start<&rw::calls::Checker::reduce>(comm, __func__, request, in, out, count, type, op, root);
}

rw_status rw_broadcast(rw_comm* comm, const void* in, void* out, size_t count, rw_dtype type, int root, void* stream) {
  return run<&rw::calls::Checker::broadcast>(comm, __func__, stream, in, out, count, type, root);
}

rw_status rw_ibroadcast(rw_comm* comm, const void* in, void* out, size_t count, rw_dtype type, int root,
                        rw_request** request) {
  return start<&rw::calls::Checker::broadcast>(comm, __func__, request, in, out, count, type, root);
}

rw_status rw_all_gather(rw_comm* comm, const void* in, void* out, size_t count, rw_dtype type, void* stream) {
  return run<&rw::calls::Checker::all_gather>(comm, __func__, stream, in, out, count, type);
}

rw_status rw_iall_gather(rw_comm* comm, const void* in, void* out, size_t count, rw_dtype type, rw_request** request) {
  return start<&rw::calls::Checker::all_gather>(comm, __func__, request, in, out, count, type);
}

rw_status rw_all_gather_v(rw_comm* comm, const void* in, void* out, const size_t* counts, const size_t* offsets,
                          rw_dtype type, void* stream) {
  return run<&rw::calls::Checker::all_gather_v>(comm, __func__, stream, in, out, counts, offsets, type);
}

rw_status rw_iall_gather_v(rw_comm* comm, const void* in, void* out, const size_t* counts, const size_t* offsets,
                           rw_dtype type, rw_request** request) {
  return start<&rw::calls::Checker::all_gather_v>(comm, __func__, request, in, out, counts, offsets, type);
}

rw_status rw_reduce_scatter(rw_comm* comm, const void* in, void* out, size_t count, rw_dtype type, rw_op op,
                            void* stream) {
  return run<&rw::calls::Checker::reduce_scatter>(comm, __func__, stream, in, out, count, type, op);
}

rw_status rw_ireduce_scatter(rw_comm* comm, const void* in, void* out, size_t count, rw_dtype type, rw_op op,
                             rw_request** request) {
  return start<&rw::calls::Checker::reduce_scatter>(comm, __func__, request, in, out, count, type, op);
}

rw_status rw_all_to_all(rw_comm* comm, const void* in, void* out, size_t count, rw_dtype type, void* stream) {
  return run<&rw::calls::Checker::all_to_all>(comm, __func__, stream, in, out, count, type);
}

rw_status rw_iall_to_all(rw_comm* comm, const void* in, void* out, size_t count, rw_dtype type, rw_request** request) {
  return start<&rw::calls::Checker::all_to_all>(comm, __func__, request, in, out, count, type);
}

rw_status rw_all_to_all_v(rw_comm* comm, const void* in, const size_t* in_counts, const size_t* in_offsets, void* out,
                          const size_t* out_counts, const size_t* out_offsets, rw_dtype type, void* stream) {
  return run<&rw::calls::Checker::all_to_all_v>(comm, __func__, stream, in, in_counts, in_offsets, out, out_counts,
                                                out_offsets, type);
}

rw_status rw_iall_to_all_v(rw_comm* comm, const void* in, const size_t* in_counts, const size_t* in_offsets, void* out,
                           const size_t* out_counts, const size_t* out_offsets, rw_dtype type, rw_request** request) {
  return start<&rw::calls::Checker::all_to_all_v>(comm, __func__, request, in, in_counts, in_offsets, out, out_counts,
                                                  out_offsets, type);
}

rw_status rw_gather(rw_comm* comm, const void* in, void* out, size_t count, rw_dtype type, int root, void* stream) {
  return run<&rw::calls::Checker::gather>(comm, __func__, stream, in, out, count, type, root);
}

rw_status rw_igather(rw_comm* comm, const void* in, void* out, size_t count, rw_dtype type, int root,
                     rw_request** request) {
  return start<&rw::calls::Checker::gather>(comm, __func__, request, in, out, count, type, root);
}

rw_status rw_scatter(rw_comm* comm, const void* in, void* out, size_t count, rw_dtype type, int root, void* stream) {
  return run<&rw::calls::Checker::scatter>(comm, __func__, stream, in, out, count, type, root);
}

rw_status rw_iscatter(rw_comm* comm, const void* in, void* out, size_t count, rw_dtype type, int root,
                      rw_request** request) {
  return start<&rw::calls::Checker::scatter>(comm, __func__, request, in, out, count, type, root);
}

rw_status rw_barrier(rw_comm* comm, void* stream) { return run<&rw::calls::Checker::barrier>(comm, __func__, stream); }

rw_status rw_ibarrier(rw_comm* comm, rw_request** request) {
  return start<&rw::calls::Checker::barrier>(comm, __func__, request);
}

rw_status rw_send(rw_comm* comm, const void* in, size_t count, rw_dtype type, int peer, void* stream) {
  return run<&rw::calls::Checker::send>(comm, __func__, stream, in, count, type, peer);
}

rw_status rw_isend(rw_comm* comm, const void* in, size_t count, rw_dtype type, int peer, rw_request** request) {
  return start<&rw::calls::Checker::send>(comm, __func__, request, in, count, type, peer);
}

rw_status rw_recv(rw_comm* comm, void* out, size_t count, rw_dtype type, int peer, void* stream) {
  return run<&rw::calls::Checker::recv>(comm, __func__, stream, out, count, type, peer);
}

rw_status rw_irecv(rw_comm* comm, void* out, size_t count, rw_dtype type, int peer, rw_request** request) {
  return start<&rw::calls::Checker::recv>(comm, __func__, request, out, count, type, peer);
}

rw_status rw_send_recv(rw_comm* comm, const void* in, size_t in_count, int to, void* out, size_t out_count, int from,
                       rw_dtype type, void* stream) {
  return rw::api::with_comm(comm, __func__, [&](rw::comm::Communicator& communicator) -> rw::Status {
    std::array<rw::host::Task, 2> tasks;
    auto& [sent, received] = tasks;
    RW_TRY(communicator.checker().send_recv(sent, received, in, in_count, to, out, out_count, from, type));
    if (stream != nullptr) return comm->device.submit({&sent, &received}, stream);
    RW_TRY(check_plain_receive(communicator));
    for (rw::host::Task& task : tasks) communicator.scheduler().schedule(task);
    return communicator.engine().run_queued(tasks);
  });
}

rw_status rw_isend_recv(rw_comm* comm, const void* in, size_t in_count, int to, void* out, size_t out_count, int from,
                        rw_dtype type, rw_request** request) {
  return rw::api::with_comm(comm, __func__, [&](rw::comm::Communicator& communicator) -> rw::Status {
    RW_TRY(clear(request));
    std::array<rw::host::Task, 2> tasks;
    auto& [sent, received] = tasks;
    RW_TRY(communicator.checker().send_recv(sent, received, in, in_count, to, out, out_count, from, type));
    RW_TRY(check_plain_receive(communicator));
    return begin(communicator, tasks, request);
  });
}

rw_status rw_isend_tagged(rw_comm* comm, const void* in, size_t count, rw_dtype type, int peer, int tag,
                          rw_request** request) {
  return start<&rw::calls::Checker::tagged_send>(comm, __func__, request, in, count, type, peer, tag);
}

rw_status rw_irecv_tagged(rw_comm* comm, void* out, size_t count, rw_dtype type, int source, int tag, int* sender,
                          rw_request** request) {
  return rw::api::with_comm(comm, __func__, [&](rw::comm::Communicator& communicator) -> rw::Status {
    RW_TRY(clear(request));
    rw::host::Task task;
    RW_TRY(communicator.checker().tagged_recv(task, out, count, type, source, tag));
    RW_ASSIGN(rw::host::Request * started, communicator.engine().start_tagged_receive(task, source, sender));
    *request = reinterpret_cast<rw_request*>(started);
    return {};
  });
}

rw_status rw_comm_set_factor(rw_comm* comm, const void* factor, rw_dtype type, rw_residence residence) {
  return rw::api::with_comm(comm, __func__, [&](rw::comm::Communicator& communicator) {
    return communicator.checker().set_factor(factor, type, residence);
  });
}

rw_status rw_comm_set_timeout(rw_comm* comm, double seconds) {
  return rw::api::with_comm(comm, __func__, [&](rw::comm::Communicator& communicator) -> rw::Status {
    RW_ASSIGN(const rw::Duration timeout, read_seconds(seconds));
    communicator.engine().set_timeout(seconds == 0 ? communicator.settings().timeout : timeout);
    return {};
  });
}

rw_status rw_group_start(rw_comm* comm) {
  return rw::api::with_comm(comm, __func__, [&](rw::comm::Communicator& communicator) {
    if (!communicator.engine().is_in_group()) comm->group_thread = std::this_thread::get_id();
    communicator.engine().start_group();
    return rw::Status();
  });
}

rw_status rw_group_end(rw_comm* comm) {
  return rw::api::with_comm(comm, __func__, [&](rw::comm::Communicator& communicator) {
    const rw::Status on_host = communicator.engine().end_group();
    const rw::Status on_device = communicator.engine().is_in_group() ? rw::Status() : comm->device.end_group();
    return on_host.ok() ? on_device : on_host;
  });
}

rw_status rw_then(rw_comm* comm, rw_request* request, void (*function)(void* context), void* context) {
  return rw::api::with_comm(comm, __func__, [&](rw::comm::Communicator& communicator) -> rw::Status {
    if (function == nullptr) return rw::invalid_argument("function is NULL");
    return communicator.engine().then(reinterpret_cast<rw::host::Request*>(request), {function, context});
  });
}

rw_status rw_cancel(rw_comm* comm, rw_request* request, int* cancelled) {
  return rw::api::with_comm(comm, __func__, [&](rw::comm::Communicator& communicator) -> rw::Status {
    RW_TRY(rw::api::require(cancelled, "cancelled"));
    bool is_cancelled = false;
    rw::Status status = communicator.engine().cancel(reinterpret_cast<rw::host::Request*>(request), is_cancelled);
    *cancelled = is_cancelled ? 1 : 0;
    return status;
  });
}

rw_status rw_test(rw_comm* comm, rw_request* request, int* done) { return wait_for(comm, __func__, request, 0, done); }

rw_status rw_wait_for(rw_comm* comm, rw_request* request, double seconds, int* done) {
  return wait_for(comm, __func__, request, seconds, done);
}

rw_status rw_wait(rw_comm* comm, rw_request* request) {
  return rw::api::with_comm(comm, __func__, [&](rw::comm::Communicator& communicator) {
    return communicator.engine().wait(reinterpret_cast<rw::host::Request*>(request));
  });
}
