#include "dropin/transfers.hpp"

#include <cstring>

#include "dropin/group.hpp"
#include "dropin/rank.hpp"

namespace rw::dropin {
namespace {

/// By NCCL's numbers.
constexpr std::array kTypes = {RW_I8,  RW_U8,  RW_I32, RW_U32,  RW_I64,    RW_U64,
                               RW_F16, RW_F32, RW_F64, RW_BF16, RW_F8E4M3, RW_F8E5M2};
constexpr std::array kOps = {RW_SUM, RW_PROD, RW_MAX, RW_MIN, RW_AVG};

/// As NCCL 2.32 has it. The rest are hints.
struct CollectiveConfig {
  std::size_t size;
  std::array<std::byte, 56> hints;
  void* launch_completion_event;
};

Result<rw_dtype> read_type(vendor::ncclDataType_t type) {
  if (type < 0 || type >= std::ssize(kTypes)) return invalid_argument("there is no type {}", type);
  return kTypes[type];
}

Result<Request> read_request(Rank& rank, const NcclCall& call) {
  RW_ASSIGN(const rw_dtype type, read_type(call.type));
  const int size = rank.setup().size;
  if (call.root < 0 || call.root >= size) return invalid_argument("there is no rank {} among {}", call.root, size);
  if (call.count > SIZE_MAX / sizeof(double) / size)
    return invalid_argument("count is {}, which is more than memory can hold", call.count);
  Request request{.kind = call.kind,
                  .in = call.in,
                  .out = call.out,
                  .count = call.count * reduce::kTypeBytes[type],
                  .root = call.root,
                  .stream = call.stream != nullptr ? call.stream : RW_STREAM_DEFAULT};
  if (const auto* const config = static_cast<const CollectiveConfig*>(call.config);
      config != nullptr && config->size >= sizeof *config)
    request.launched = config->launch_completion_event;
  if (!algorithms::traits_of(call.kind).has_op) return request;
  request.count = call.count;
  request.type = type;
  if (call.op >= 0 && call.op < std::ssize(kOps)) {
    request.op = kOps[call.op];
    return request;
  }
  request.factor = rank.factor_of(call.op);
  if (!request.factor || request.factor->type != type)
    return invalid_argument("this communicator has no operation {} for that type", call.op);
  return request;
}

ncclResult_t take_or_pass_on(rw_nccl_name name, const NcclCall& call, const std::function<ncclResult_t()>& pass_on) {
  const std::shared_ptr<Rank> rank = Rank::find(call.comm);
  if (!rank) return has_nccl() ? pass_on() : refuse_handle(name);
  const std::shared_ptr<Session> session = rank->session();
  if (!session)
    return rank->setup().settings.reduction != Reduction::kExact && rank->uses_nccl() ? pass_on() : refuse_handle(name);

  const auto refuse_as = [&](const Status& status) {
    return refuse(in_context(fmt::format("{}: ", name_of(name)), status.error()));
  };
  const Result<Request> request = read_request(*rank, call);
  if (!request.ok()) return rank->uses_nccl() ? pass_on() : refuse_as(request.status());
  // NCCL drops an empty call, so the other ranks need not make it.
  if (call.count == 0) return session->takes(*request) ? vendor::ncclSuccess : pass_on();
  if (session->takes(*request)) {
    Result<gpu::kernels::DeviceCall> ours = session->describe(*request);
    return ours.ok() ? submit(session, *request, std::move(*ours)) : refuse_as(ours.status());
  }
  submit(session, *request, std::nullopt);
  const ncclResult_t result = pass_on();
  if (has_failed(result)) session->sentinel().tell_failure();
  return result;
}

}  // namespace

ncclResult_t route(rw_nccl_name name, const NcclCall& call, const std::function<ncclResult_t()>& pass_on) {
  return note_in_group(guarded([&] { return take_or_pass_on(name, call, pass_on); }));
}

ncclResult_t create_premul_sum(vendor::ncclRedOp_t* op, void* scalar, vendor::ncclDataType_t type, int residence,
                               ncclComm_t comm) {
  constexpr rw_nccl_name kName = RW_ncclRedOpCreatePreMulSum;
  const std::shared_ptr<Rank> rank = Rank::find(comm);
  if (!rank && !has_nccl()) return refuse_handle(kName);
  if (rank) rank->await_steps();
  const bool is_nccls = !rank || rank->uses_nccl();
  const ncclResult_t made = is_nccls ? call_nccl(kName, op, scalar, type, residence, comm) : vendor::ncclSuccess;
  if (!rank || made != vendor::ncclSuccess) return made;
  const Result<rw_dtype> own_type = read_type(type);
  if (op == nullptr || scalar == nullptr || !own_type.ok())
    return is_nccls
               ? made
               : refuse(invalid_argument("{}: op or scalar is NULL, or there is no type {}", name_of(kName), type));
  reduce::Factor factor{*own_type, 0};
  if (residence == vendor::ncclScalarHostImmediate) {
    std::memcpy(&factor.bits, scalar, reduce::kTypeBytes[*own_type]);
  } else {
    factor.address = static_cast<const std::byte*>(scalar);
  }
  if (is_nccls) {
    rank->add_factor(*op, factor);
  } else {
    *op = rank->add_factor(factor);
  }
  return made;
}

ncclResult_t destroy_op(vendor::ncclRedOp_t op, ncclComm_t comm) {
  const std::shared_ptr<Rank> rank = Rank::find(comm);
  const bool was_known = rank && rank->remove_factor(op);
  if (rank ? rank->uses_nccl() : has_nccl()) return call_nccl(RW_ncclRedOpDestroy, op, comm);
  return was_known ? vendor::ncclSuccess
                   : refuse(invalid_argument("ncclRedOpDestroy: this communicator has no operation {}", op));
}

}  // namespace rw::dropin
