# soak.py starts this program as each rank of a trial.
add_executable(soak_rank soak_rank.cpp)
target_link_libraries(soak_rank PRIVATE test_support)
target_compile_options(soak_rank PRIVATE -O1)
set_target_properties(soak_rank PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
