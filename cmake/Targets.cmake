# Compiler settings, and the functions that declare a layer or a test program.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Most of a file's compile time goes to headers, so a target's files are compiled in batches. Private names must therefore
# differ within a target. -DCMAKE_UNITY_BUILD=OFF suits an editor that wants each file's own command.
option(CMAKE_UNITY_BUILD "Compile each target's files in batches" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12 CACHE STRING "Files in a batch")

# A fused multiply-add rounds differently, and results must have the same bits everywhere.
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wpedantic;-ffp-contract=off>")
if(RANKWIRE_WERROR)
  add_compile_options($<$<COMPILE_LANGUAGE:C,CXX>:-Werror>)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-restrict>)  # GCC bug 105329: false alarms on std::string
endif()
if(RANKWIRE_SANITIZE)
  add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-fsanitize=${RANKWIRE_SANITIZE};-fno-sanitize-recover=all;-g1>")
  add_link_options(-fsanitize=${RANKWIRE_SANITIZE})
endif()

# rankwire_folders(FOLDER...) adds them in that order, which tests/layers.sh holds their includes to.
function(rankwire_folders)
  file(RELATIVE_PATH parent ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  foreach(folder ${ARGN})
    add_subdirectory(${folder})
    set_property(GLOBAL APPEND PROPERTY RANKWIRE_FOLDERS ${parent}/${folder})
  endforeach()
endfunction()

# rankwire_folder([NAME name] [ONLY file... | WITHOUT file...] USES target...) makes the static library rw_NAME
# from this folder's sources. The name is the folder's, unless one is given.
function(rankwire_folder)
  cmake_parse_arguments(arg "" "NAME" "ONLY;WITHOUT;USES" ${ARGN})
  if(NOT arg_NAME)
    cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME arg_NAME)
  endif()
  set(sources ${arg_ONLY})
  if(NOT sources)
    file(GLOB sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.cpp)
    list(REMOVE_ITEM sources ${arg_WITHOUT} "")
  endif()
  add_library(rw_${arg_NAME} STATIC ${sources})
  target_include_directories(rw_${arg_NAME} PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tools
                                                   ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(rw_${arg_NAME} PUBLIC ${arg_USES})
endfunction()

# rankwire_test(NAME SOURCES file... [USES target...] [LABEL label]) makes the GoogleTest program NAME_test.
function(rankwire_test name)
  cmake_parse_arguments(arg "" "LABEL" "SOURCES;USES" ${ARGN})
  if(NOT arg_LABEL)
    set(arg_LABEL other)
  endif()
  add_executable(${name}_test ${arg_SOURCES})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name}_test PRIVATE ${arg_USES} GTest::gmock_main)
  target_compile_options(${name}_test PRIVATE -O1)  # halves the build time of the tests
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES TIMEOUT 180 LABELS ${arg_LABEL}
    ENVIRONMENT "LSAN_OPTIONS=print_suppressions=0:suppressions='${PROJECT_SOURCE_DIR}/tests/support/leaks.supp'")
endfunction()
