# The rest of this folder is `make test-install`.
add_test(NAME Install.ExportsOnlyThePublicApi COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/exports.sh $<TARGET_FILE:rankwire>)

# Named here so that the linters see them.
foreach(example all_reduce shrink)
  add_executable(${example}_cpp_example EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/examples/${example}.cpp)
  target_link_libraries(${example}_cpp_example PRIVATE rankwire)
endforeach()
