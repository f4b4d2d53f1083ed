if(NOT TARGET rankwire_dropin)
  return()
endif()
add_subdirectory(forwarding)

find_library(REAL_NCCL libnccl.so.2 HINTS ${RANKWIRE_CUDA_INCLUDE_DIR}/../lib64)
if(REAL_NCCL)
  add_test(NAME DropIn.LoadsBesideAnyProgramAndFindsItsNccl
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/loading.sh $<TARGET_FILE:rankwire_program> ${REAL_NCCL} ${CMAKE_C_COMPILER})
endif()

if(NOT TARGET fake_nccl OR NOT TARGET fake_nvml)
  return()
endif()

# Programs for NCCL. They link the drop-in, and their run paths then lead it to the fake.
add_library(nccl_client STATIC client.cpp replays.cpp)
target_include_directories(nccl_client SYSTEM PUBLIC ${RANKWIRE_NCCL_INCLUDE_DIR})
target_compile_options(nccl_client PRIVATE -O1)
target_link_libraries(nccl_client PUBLIC rankwire_preload fake_cuda rw_cuda rw_gpu_operands)
add_dependencies(nccl_client rankwire_dropin fake_nccl)

rankwire_test(dropin SOURCES calls_test.cpp creation_test.cpp failure_test.cpp USES nccl_client test_support fake_nvml)
add_dependencies(dropin_test rankwire_program)
target_compile_definitions(dropin_test PRIVATE PROGRAM="$<TARGET_FILE:rankwire_program>")

add_executable(dropin_rank dropin_rank.cpp)
target_link_libraries(dropin_rank PRIVATE nccl_client rankwire)
set_target_properties(dropin_rank PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

# dropin_bed(NAME SHAPE HOSTS MODE PROPERTY...)
function(dropin_bed name shape hosts mode)
  add_test(NAME DropIn.${name}
           COMMAND ${PROJECT_SOURCE_DIR}/tests/cluster/netns-cluster.sh ${shape} ${hosts} $<TARGET_FILE:dropin_rank> ${mode})
  set_tests_properties(DropIn.${name} PROPERTIES TIMEOUT 170 SKIP_RETURN_CODE 77 ${ARGN})
endfunction()
set(without_nccl ENVIRONMENT FAKE_NCCL_NEVER_CONNECTS=1 FAIL_REGULAR_EXPRESSION "rankwire warn")
dropin_bed(RunsEveryCallOnARingOfFour ring 4 replay ${without_nccl})
dropin_bed(RunsEveryCallOnARingOfThree ring 3 replay ${without_nccl})
dropin_bed(RunsEveryCallBetweenNeighboursOnARing ring 4 pairs ${without_nccl})
dropin_bed(LeavesASwitchedNetworkToNccl switch 3 replay FAIL_REGULAR_EXPRESSION "rankwire warn|launched 0")
