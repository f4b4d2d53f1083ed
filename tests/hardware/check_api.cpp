// The public API on every path that this machine can show. One GPU shows them all, with the ranks sharing it.
#include <rankwire/peer.h>

#include "hardware/api_rows.hpp"
#include "hardware/checks.hpp"
#include "hardware/job.hpp"

namespace rw::gpu {

void check_api_on_one_gpu(Table& table) {
  const std::string all = "path,reductions,collectives,sends,factors,graph,regroup,abort,overlap,hold";
  run_job({"threads", all + ",deadline,speed,exact", "peer", 1, 4}, table);
  run_job({"staged", all + ",speed,exact", "staged", 1, 3, true, {{"RANKWIRE_TRANSPORT", "shm"}}}, table);
  run_job({"proxy on TCP", all + ",speed,exact", "proxy", 1, 3, true, {{"RANKWIRE_TRANSPORT", "tcp"}}}, table);
  run_job(
      {"proxy on RDMA", "path,collectives,sends,graph,speed", "proxy", 1, 3, true, {{"RANKWIRE_TRANSPORT", "verbs"}}},
      table);
}

void check_nccl_on_one_gpu(Table& table) {
  // Ranks that are threads share one context's few work queues, which their independent sends could exhaust.
  run_job({"beside NCCL", "path,collectives,sends,graph,independent,fastest,late,peer,hold,passed", "peer", 2}, table);
  const std::map<std::string, std::string> forced = {{"RANKWIRE_TRANSPORT", "nccl"}};
  run_job(
      {"NCCL", "path,reductions,collectives,sends,bulk,graph,deadline,abort,overlap,hold", "nccl", 2, 1, true, forced},
      table);
  // With no peer to take turns with, this shows what passing a call on adds.
  run_job({"NCCL, a lone rank", "passed", "nccl", 1, 1, true, forced}, table);
}

/// Its ranks are processes, since Compute Sanitizer does not promise to run two kernels of one at once.
void check_api_apart(Table& table) {
  run_job({"apart", "collectives,sends,factors", "staged", 2, 1, true, {{"RANKWIRE_TRANSPORT", "shm"}}}, table);
}

void check_api_across_gpus(Table& table) {
  int gpus = 0;
  if (rw_device_count(&gpus) != RW_OK || gpus < 2) {
    return table.check("several GPUs", skip("needs two GPUs, and this machine has {}", gpus));
  }
  run_job({"2 GPUs", std::string(kRowsAcrossGpus) + ",peer,fastest", "any", 2, 1, false}, table);
  if (gpus > 2)
    run_job({"all GPUs", "path,reductions,collectives,sends,graph,speed,exact,passed", "any", gpus, 1, false}, table);
  run_job({"a thread each", "path,collectives,sends,graph", "any", 1, gpus, false}, table);
}

}  // namespace rw::gpu
