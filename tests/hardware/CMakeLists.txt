rankwire_folder(NAME gpu_operands ONLY operands.cpp USES rw_util)
target_include_directories(rw_gpu_operands PUBLIC ${PROJECT_SOURCE_DIR}/tests)

if(NOT TARGET rw_backends)
  message(STATUS "Skipping gpu-check: it needs the GPU kernels")
  return()
endif()

rankwire_folder(NAME gpu_workbench ONLY scenarios.cpp workbench.cpp USES rw_cuda rw_gpu_operands)

add_executable(gpu-check
  main.cpp table.cpp gpu.cpp trial.cpp played_ranks.cpp job.cpp api_rows.cpp api_timing.cpp
  check_exactness.cpp check_replay.cpp check_failure.cpp check_driver.cpp check_api.cpp check_speed.cpp check_nvml.cpp)
target_link_libraries(gpu-check PRIVATE rw_backends rw_gpu_workbench rw_topology rw_measure)
rankwire_fat_binary(probes.cu EMBED_IN gpu.cpp)

# Without its header this check is left out, and the table says so.
if(RW_HAVE_CUBLAS)
  target_sources(gpu-check PRIVATE check_cublas.cpp)
endif()
