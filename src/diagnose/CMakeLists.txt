# Judging and test data need no communicator, and are tested without one.
rankwire_layer(diagnose
  SOURCES address_checks.cpp baseline.cpp budget.cpp cable_review.cpp checks.cpp drift.cpp gemm_workload.cpp groups.cpp
          health_checks.cpp incident.cpp judge.cpp machine_checks.cpp nodes.cpp pattern.cpp pcie_checks.cpp
          port_errors.cpp preflight_config.cpp rail_checks.cpp rdma_checks.cpp retest.cpp scan_rounds.cpp slowness.cpp
          gpu_sets.cpp gpu_start.cpp host_names.cpp node_marks.cpp replay.cpp topo.cpp
  USES rw_topology_host rw_blas rw_plan)

rankwire_layer(diagnose_measure
  SOURCES bench.cpp campaign.cpp carrier.cpp collective_workload.cpp device_choice.cpp device_gemm.cpp group_sweep.cpp
          hip_accelerator.cpp link_survey.cpp measure_collective.cpp measure_gemm.cpp measure_rails.cpp rccl_carrier.cpp
          sweep.cpp team.cpp topo_probe.cpp
  USES rw_diagnose rw_amd rankwire)

if(TARGET rw_gpu)
  target_sources(rw_diagnose_measure PRIVATE cuda_accelerator.cpp)
  target_link_libraries(rw_diagnose_measure PRIVATE rw_cuda)
else()
  target_sources(rw_diagnose_measure PRIVATE no_accelerator.cpp)
endif()
if(TARGET rw_gpu AND TARGET rw_cublas)
  target_link_libraries(rw_diagnose_measure PRIVATE rw_cublas)
  set_source_files_properties(cuda_accelerator.cpp PROPERTIES COMPILE_DEFINITIONS RW_HAVE_CUBLAS)
endif()
