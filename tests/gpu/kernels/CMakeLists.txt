rankwire_test(gpu_bodies SOURCES bodies_test.cpp defects_test.cpp movement_test.cpp protocol_test.cpp host_mesh.cpp
              USES rw_kernels rw_gpu_operands)

# These run under ThreadSanitizer in every build that allows it. It must see the host's half of the protocol too.
if(NOT RANKWIRE_SANITIZE MATCHES "address|memory|leak")
  target_sources(gpu_bodies_test PRIVATE ${PROJECT_SOURCE_DIR}/src/gpu/kernels/protocol.cpp
                                         ${PROJECT_SOURCE_DIR}/src/gpu/kernels/device_call.cpp)
  target_compile_definitions(gpu_bodies_test PRIVATE RW_THREAD_SANITIZER)
  target_compile_options(gpu_bodies_test PRIVATE -fsanitize=thread -g1)
  target_link_options(gpu_bodies_test PRIVATE -fsanitize=thread)
endif()

if(TARGET gpu-check)
  rankwire_test(gpu_ptx SOURCES ptx_test.cpp)
  target_compile_definitions(gpu_ptx_test PRIVATE RW_PTX="${PROJECT_BINARY_DIR}/src/gpu/backends/kernels.ptx")
  add_dependencies(gpu_ptx_test gpu-check)

  add_test(NAME GpuMachineCode.FencesEverySignalAndSpillsNothing
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/machine_code_test.py ${PROJECT_BINARY_DIR}/src/gpu/backends/kernels
                   ${PROJECT_BINARY_DIR}/disassembler)
  set_tests_properties(GpuMachineCode.FencesEverySignalAndSpillsNothing PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300)

  add_test(NAME GpuCheck.SkipsAndPassesNothingWithoutAGpu COMMAND gpu-check)
  set_tests_properties(GpuCheck.SkipsAndPassesNothingWithoutAGpu PROPERTIES
    ENVIRONMENT CUDA_VISIBLE_DEVICES=-1 TIMEOUT 60
    PASS_REGULAR_EXPRESSION "no usable GPU.*\n0 passed, 0 failed, 1 skipped")
endif()
