#pragma once

#include <functional>

#include "rankwire/devices/accelerator.hpp"

namespace rw::tool::devices {

/// Enqueues the transpose of `a` times `b`, so that each entry of `product` comes from two runs of memory. All are bf16
/// matrices of n by n, stored by columns, and the sums are in f32.
using Multiply = std::function<Status(int n, const void* a, const void* b, void* product)>;

/// The entries are random, since zeros draw less power and so run at a higher clock. A sample of the product is checked
/// on the host. `gpu` must outlive the workload.
Result<std::unique_ptr<Workload>> make_device_gemm(const Accelerator& gpu, std::size_t n, Multiply multiply);

}  // namespace rw::tool::devices
