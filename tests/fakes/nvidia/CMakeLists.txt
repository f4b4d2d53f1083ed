set(CMAKE_UNITY_BUILD OFF)  # so that the .clang-tidy of this folder applies

if(RW_HAVE_CUBLAS)
  rankwire_test(nvidia_tables SOURCES tables_test.cpp USES rw_cuda)
  target_compile_definitions(nvidia_tables_test PRIVATE RW_CUDA_LIBRARIES="${RANKWIRE_CUDA_INCLUDE_DIR}/../lib64/")
endif()

if(NOT TARGET rw_cuda)
  return()
endif()

# A fake has the real library's name, so that is what the project's dlopen finds in a program that links it.
function(fake_library name)
  cmake_parse_arguments(arg "" "" "AS;SOURCES;USES" ${ARGN})
  add_library(${name} SHARED ${arg_SOURCES})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/tests PRIVATE ${PROJECT_SOURCE_DIR}/src
                                                                                ${PROJECT_SOURCE_DIR}/include)
  target_include_directories(${name} SYSTEM PUBLIC ${RANKWIRE_CUDA_INCLUDE_DIR})
  target_link_libraries(${name} PRIVATE Threads::Threads ${arg_USES})
  target_link_options(${name} INTERFACE LINKER:--no-as-needed)
  target_compile_options(${name} PRIVATE -O1)
  list(POP_FRONT arg_AS file version)
  set_target_properties(${name} PROPERTIES OUTPUT_NAME ${file} SOVERSION ${version} CXX_VISIBILITY_PRESET default
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

fake_library(fake_cuda AS cuda 1
             SOURCES fake_cuda/contexts.cpp fake_cuda/kernels.cpp fake_cuda/memory.cpp fake_cuda/streams.cpp)
if(RANKWIRE_NCCL_INCLUDE_DIR)
  rankwire_test(nccl_abi SOURCES nccl_abi_test.cpp USES rw_cuda)
  target_include_directories(nccl_abi_test SYSTEM PRIVATE ${RANKWIRE_NCCL_INCLUDE_DIR})
  fake_library(fake_nccl AS nccl 2 SOURCES fake_nccl.cpp USES fake_cuda rw_gpu_operands)
  target_include_directories(fake_nccl SYSTEM PRIVATE ${RANKWIRE_NCCL_INCLUDE_DIR})
endif()
if(RW_HAVE_CUBLAS)
  fake_library(fake_cublas AS cublas 13 SOURCES fake_cublas.cpp USES fake_cuda)
  target_compile_options(fake_cublas PRIVATE -O3)
endif()
