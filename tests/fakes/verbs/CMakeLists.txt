# A NIC's writes race with the CPU's polling by design, and ThreadSanitizer would say so.
if(RANKWIRE_SANITIZE MATCHES "thread")
  return()
endif()

# A program that links it has a libibverbs.so.1 loaded, so the library's dlopen finds this one.
add_library(fake_verbs SHARED fake_verbs.cpp)
target_include_directories(fake_verbs PUBLIC ${PROJECT_SOURCE_DIR}/tests SYSTEM PUBLIC ${VERBS_INCLUDE_DIR})
set_target_properties(fake_verbs PROPERTIES OUTPUT_NAME ibverbs SOVERSION 1 CXX_VISIBILITY_PRESET default
                                            LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

rankwire_test(rdma LABEL core SOURCES network.cpp rdma_test.cpp ../../transport/link_test.cpp USES test_support fake_verbs)
target_compile_definitions(rdma_test PRIVATE RW_FAKE_VERBS)
set_target_properties(rdma_test PROPERTIES UNITY_BUILD OFF)
target_link_options(rdma_test PRIVATE
  LINKER:--no-as-needed,--wrap=_ZN2rw8topology3net12live_networkEv,--wrap=memcpy,--wrap=memmove,--wrap=_Znwm)
