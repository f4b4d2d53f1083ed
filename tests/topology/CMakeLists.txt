rankwire_test(topology_host SOURCES host_test.cpp machine_test.cpp visible_gpus_test.cpp USES rw_preflight)

rankwire_test(topology_files SOURCES corpus_test.cpp paste_test.cpp snapshot_test.cpp
              USES rw_paste rw_preflight)
target_compile_definitions(topology_files_test PRIVATE
  SAMPLE_DIRECTORY="${CMAKE_CURRENT_SOURCE_DIR}/pastes" CORPUS_DIRECTORY="${PROJECT_SOURCE_DIR}/../shared/corpus")
