set(CMAKE_UNITY_BUILD OFF)  # so that the .clang-tidy of this folder applies

add_library(fake_rocm MODULE fake_hip.cpp fake_rccl.cpp fake_rocblas.cpp)
target_include_directories(fake_rocm PRIVATE ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/src
                                             ${PROJECT_SOURCE_DIR}/tools ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(fake_rocm PRIVATE Threads::Threads)
set_target_properties(fake_rocm PROPERTIES CXX_VISIBILITY_PRESET default
                                           LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set_source_files_properties(fake_hip.cpp fake_rccl.cpp PROPERTIES COMPILE_OPTIONS -O1)

add_executable(one_way_send one_way_send.cpp)
target_link_libraries(one_way_send PRIVATE rw_measure)
set_target_properties(one_way_send PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

rankwire_test(amd_program SOURCES program_test.cpp USES rw_preflight)
add_dependencies(amd_program_test rankwire_program fake_rocm one_way_send)
target_compile_definitions(amd_program_test PRIVATE
  PROGRAM_DIRECTORY="$<TARGET_FILE_DIR:rankwire_program>" FAKE_ROCM="$<TARGET_FILE:fake_rocm>"
  ONE_WAY_SEND="$<TARGET_FILE:one_way_send>")
