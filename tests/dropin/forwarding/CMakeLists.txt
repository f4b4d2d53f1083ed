# The jumps in libnccl.so.2 are written for each architecture, so `make test-arm` runs this too.
add_library(echoing_nccl SHARED echoing_nccl.c)
set_target_properties(echoing_nccl PROPERTIES OUTPUT_NAME nccl SUFFIX .so.2 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(echoing_nccl PRIVATE -O1)

add_executable(forwarding_test forwarding_test.c)
target_link_libraries(forwarding_test PRIVATE rankwire_preload)
add_dependencies(forwarding_test echoing_nccl)
set_target_properties(forwarding_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
add_test(NAME DropIn.ForwardsArgumentsOfEveryKindAndLeavesNcclsOwnCallsAlone COMMAND forwarding_test $<TARGET_FILE:echoing_nccl>)
