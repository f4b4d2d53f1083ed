// Each of these adds rows to the table, and lives in the file of the same name.
#pragma once

#include "hardware/gpu.hpp"
#include "hardware/table.hpp"

namespace rw::gpu {

void check_exactness(const Gpu& gpu, Table& table);
void check_briefly(const Gpu& gpu, Table& table);  ///< In check_exactness.cpp.
void check_replay(const Gpu& gpu, Table& table);
void check_failure(const Gpu& gpu, Table& table);
void check_driver(const Gpu& gpu, Table& table);
void check_speed(const Gpu& gpu, Table& table);
void check_cublas(const Gpu& gpu, Table& table);
void check_nvml(const Gpu& gpu, Table& table);

// These are in check_api.cpp.
void check_api_on_one_gpu(Table& table);
void check_nccl_on_one_gpu(Table& table);
void check_api_apart(Table& table);
void check_api_across_gpus(Table& table);

}  // namespace rw::gpu
