add_executable(all_reduce_example ${PROJECT_SOURCE_DIR}/examples/all_reduce.c)
target_link_libraries(all_reduce_example PRIVATE rankwire)
set_target_properties(all_reduce_example PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

foreach(launcher open-mpi mpich torchrun)
  add_test(NAME Launch.${launcher}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/under_launcher.sh ${launcher} $<TARGET_FILE:all_reduce_example>)
  set_tests_properties(Launch.${launcher} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 180)
endforeach()
