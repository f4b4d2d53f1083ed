# Each rank of a test bed runs this program, so CTest does not discover its tests. `make test-cluster` runs the slow beds.
add_executable(cluster_test bed.cpp exits_test.cpp faults_test.cpp hosts_test.cpp management_test.cpp recovery_test.cpp
  traffic_test.cpp)
target_link_libraries(cluster_test PRIVATE test_support GTest::gmock_main)
target_compile_options(cluster_test PRIVATE -O1)
target_link_options(cluster_test PRIVATE LINKER:--wrap=sendmsg)
set_target_properties(cluster_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

add_test(NAME Cluster.ARingOfFiveWithTwoRanksAHost
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/netns-cluster.sh ring 5 $<TARGET_FILE:cluster_test> --gtest_filter=Traffic.*:Relays.*)
set_tests_properties(Cluster.ARingOfFiveWithTwoRanksAHost PROPERTIES
  ENVIRONMENT "NET_SHUFFLE=5;NET_RANKS=2" SKIP_RETURN_CODE 77 TIMEOUT 180)

add_test(NAME Cluster.ASwitchWithThreeRanksAHost
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/netns-cluster.sh switch 3 $<TARGET_FILE:cluster_test> --gtest_filter=Hosts.*)
set_tests_properties(Cluster.ASwitchWithThreeRanksAHost PROPERTIES
  ENVIRONMENT "NET_RANKS=3;NET_ADJACENT=1" SKIP_RETURN_CODE 77 TIMEOUT 180)

add_test(NAME Cluster.AwkwardNamesAddressesAndLimits
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/addresses_test.sh ${PROJECT_BINARY_DIR})
set_tests_properties(Cluster.AwkwardNamesAddressesAndLimits PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300)
