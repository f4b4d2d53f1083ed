add_library(program_faults MODULE faults.cpp)
target_include_directories(program_faults PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(program_faults PRIVATE ${CMAKE_DL_LIBS})

find_package(nlohmann_json REQUIRED)
rankwire_test(program
  SOURCES bench_test.cpp full_disk_test.cpp growth_test.cpp own_files_test.cpp preflight_test.cpp run_test.cpp smoke_test.cpp
  USES rw_util nlohmann_json::nlohmann_json)
add_dependencies(program_test rankwire_program program_faults)
target_compile_definitions(program_test PRIVATE
  PROGRAM_DIRECTORY="$<TARGET_FILE_DIR:rankwire_program>" FAULTS_LIBRARY="$<TARGET_FILE:program_faults>")

rankwire_test(guide SOURCES guide_test.cpp USES rw_cli)

find_package(pugixml REQUIRED)
rankwire_test(topo_files SOURCES topo_files_test.cpp USES rw_util nlohmann_json::nlohmann_json pugixml::pugixml)
add_dependencies(topo_files_test rankwire_program)
target_compile_definitions(topo_files_test PRIVATE
  PROGRAM_DIRECTORY="$<TARGET_FILE_DIR:rankwire_program>" FAULTS_LIBRARY="$<TARGET_FILE:program_faults>"
  SAMPLE_DIRECTORY="${PROJECT_SOURCE_DIR}/tests/topology/pastes")
