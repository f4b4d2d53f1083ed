if(NOT RANKWIRE_NVML_INCLUDE_DIR)
  set(reason "the fake NVML needs nvml.h, which scripts/fetch-nvml-header.sh fetches")
  message(STATUS "Skipping the tests of GPU discovery: ${reason}")
  add_test(NAME GpuDiscovery COMMAND ${CMAKE_COMMAND} -E echo "skipped: ${reason}")
  set_tests_properties(GpuDiscovery PROPERTIES SKIP_REGULAR_EXPRESSION "skipped")
  return()
endif()

rankwire_test(gpu_facts SOURCES gpu_facts_test.cpp nvml_abi_test.cpp USES rw_topology fake_nvml)

find_package(nlohmann_json REQUIRED)
rankwire_test(topo_command SOURCES topo_command_test.cpp USES rw_util nlohmann_json::nlohmann_json)
add_dependencies(topo_command_test rankwire_program fake_nvml)
target_compile_definitions(topo_command_test PRIVATE
  PROGRAM_DIRECTORY="$<TARGET_FILE_DIR:rankwire_program>"
  FAKE_NVML_DIRECTORY="$<TARGET_FILE_DIR:fake_nvml>")
if(TARGET fake_cuda)
  add_dependencies(topo_command_test fake_cuda)
  target_compile_definitions(topo_command_test PRIVATE FAKE_CUDA_DIRECTORY="$<TARGET_FILE_DIR:fake_cuda>")
  rankwire_test(topo_probe SOURCES topo_probe_test.cpp USES rw_topo fake_cuda)

  add_library(old_driver SHARED old_driver.cpp)
  set_target_properties(old_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 CXX_VISIBILITY_PRESET default
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/old_driver)
  rankwire_test(preflight_gpu SOURCES preflight_gpu_test.cpp USES rw_util nlohmann_json::nlohmann_json)
  add_dependencies(preflight_gpu_test rankwire_program fake_nvml fake_cuda old_driver)
  target_compile_definitions(preflight_gpu_test PRIVATE
    PROGRAM_DIRECTORY="$<TARGET_FILE_DIR:rankwire_program>"
    FAKE_NVML_DIRECTORY="$<TARGET_FILE_DIR:fake_nvml>" FAKE_CUDA_DIRECTORY="$<TARGET_FILE_DIR:fake_cuda>"
    OLD_DRIVER_DIRECTORY="$<TARGET_FILE_DIR:old_driver>")
endif()
if(TARGET fake_cublas AND TARGET fake_nccl)
  rankwire_test(smoke_gpu SOURCES smoke_gpu_test.cpp USES rw_smoke fake_cuda fake_cublas fake_nccl fake_nvml)
endif()
