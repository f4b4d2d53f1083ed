rankwire_test(transport LABEL core SOURCES link_test.cpp USES test_support)

# Under ThreadSanitizer in every build that allows it.
if(NOT RANKWIRE_SANITIZE MATCHES "address|memory|leak")
  rankwire_test(ordering SOURCES ordering_test.cpp USES rw_util)
  target_compile_options(ordering_test PRIVATE -fsanitize=thread -g1)
  target_link_options(ordering_test PRIVATE -fsanitize=thread)
endif()
