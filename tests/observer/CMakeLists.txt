rankwire_test(observer LABEL core SOURCES cycles_test.cpp log_test.cpp patience_test.cpp picture_test.cpp surveyor_test.cpp
  USES test_support)

rankwire_test(status SOURCES status_test.cpp USES test_support rw_status)
add_dependencies(status_test rankwire_program)
target_compile_definitions(status_test PRIVATE PROGRAM_DIRECTORY="$<TARGET_FILE_DIR:rankwire_program>")

# It replaces pthread_create, as the sanitizers do.
if(NOT RANKWIRE_SANITIZE)
  rankwire_test(threads SOURCES threads_test.cpp USES test_support)
endif()
