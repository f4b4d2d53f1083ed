#pragma once

#include <cstddef>

namespace rw::plan {

/// Whether peer access alone is too little for a direct all-reduce among so many GPUs of one host.
inline bool needs_full_nvlink(std::size_t gpus) { return gpus > 2; }

}  // namespace rw::plan
