add_library(test_support STATIC random_program.cpp ranks.cpp reference.cpp)
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(test_support PUBLIC rw_api GTest::gmock)
