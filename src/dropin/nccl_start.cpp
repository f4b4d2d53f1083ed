#include "dropin/nccl_start.hpp"

#include "util/thread.hpp"

namespace rw::dropin {

NcclStart::NcclStart(std::shared_ptr<const vendor::cuda::CudaDevice> device, const Create& create) {
  const auto results = std::make_shared<std::array<std::promise<ncclResult_t>, 2>>();
  std::future<ncclResult_t> created = results->front().get_future();
  ended_ = results->back().get_future();
  start_thread("rw-nccl", [device = std::move(device), &create, results, handle = handle_,
                           goes = goes_.get_future().share(), is_over = is_over_.get_future().share()] {
    const vendor::cuda::CudaScope scope = device->enter();
    call_nccl(RW_ncclGroupStart);
    results->front().set_value(create(handle.get()));
    if (!goes.get()) return;
    results->back().set_value(call_nccl(RW_ncclGroupEnd));
    is_over.wait();
  }).detach();
  created_ = created.get();
}

NcclStart::~NcclStart() {
  if (!has_gone_) goes_.set_value(false);
  is_over_.set_value();
}

void NcclStart::go() {
  if (!std::exchange(has_gone_, true)) goes_.set_value(true);
}

std::optional<ncclResult_t> NcclStart::ended() const {
  return ended_.wait_for(Duration::zero()) == std::future_status::ready ? std::optional(ended_.get()) : std::nullopt;
}

}  // namespace rw::dropin
