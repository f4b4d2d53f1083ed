# b89b816/ holds that release's headers and examples, and files that it wrote. None of them may ever be edited, so the
# sources end in .txt, which the formatter and the linters pass over. tests/python runs the Python examples.
set(release ${CMAKE_CURRENT_SOURCE_DIR}/b89b816)
foreach(header peer.h rankwire.h rankwire.hpp)
  configure_file(${release}/${header}.txt include/rankwire/${header} COPYONLY)
endforeach()

# With its own headers an example stands for a program that was built then. With today's, for one that is built anew.
foreach(example all_reduce.c all_reduce.cpp shrink.cpp)
  configure_file(${release}/${example}.txt ${example} COPYONLY)
  foreach(headers old new)
    string(REPLACE . _ name ${headers}_${example})
    add_executable(${name} ${CMAKE_CURRENT_BINARY_DIR}/${example})
    target_link_libraries(${name} PRIVATE rankwire)
    set_target_properties(${name} PROPERTIES
      CXX_STANDARD 17 UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    if(headers STREQUAL old)
      target_include_directories(${name} BEFORE PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/include)
    endif()
    list(APPEND examples ${name})
  endforeach()
endforeach()

find_package(nlohmann_json REQUIRED)
rankwire_test(release SOURCES release_test.cpp USES rw_smoke rw_preflight nlohmann_json::nlohmann_json)
add_dependencies(release_test rankwire_program ${examples})
target_compile_definitions(release_test PRIVATE
  PROGRAM_DIRECTORY="$<TARGET_FILE_DIR:rankwire_program>" FAULTS_LIBRARY=""
  RELEASE_DIRECTORY="${release}" EXAMPLE_DIRECTORY="${CMAKE_CURRENT_BINARY_DIR}")
