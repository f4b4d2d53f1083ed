# `make test-arm` builds only this, and runs what an emulator can show in a minute.
find_package(rapidcheck REQUIRED)
add_executable(arm_test ../comm/collectives_test.cpp ../reduce/fold_test.cpp ../transport/link_test.cpp)
target_link_libraries(arm_test PRIVATE test_support rapidcheck GTest::gmock_main)
target_compile_options(arm_test PRIVATE -O1)

add_test(NAME Arm.Arithmetic COMMAND arm_test --gtest_filter=*NEON*:Fold.*)
add_test(NAME Arm.SharedMemory COMMAND arm_test --gtest_filter=Shm/*:*shm_auto_2:*shm_twoshot_3)
set_tests_properties(Arm.Arithmetic PROPERTIES FAIL_REGULAR_EXPRESSION "from 1 test suite ran")  # NEON was left out
set_tests_properties(Arm.SharedMemory PROPERTIES FAIL_REGULAR_EXPRESSION "from [01] test suites? ran")
set_tests_properties(Arm.Arithmetic Arm.SharedMemory PROPERTIES TIMEOUT 300)

add_subdirectory(../dropin/forwarding forwarding)
target_link_options(forwarding_test PRIVATE LINKER:-rpath,$<TARGET_FILE_DIR:rankwire_preload>)
