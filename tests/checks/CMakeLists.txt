rankwire_test(diagnose SOURCES cluster_test.cpp config_test.cpp judge_test.cpp USES rw_preflight)
rankwire_test(node_checks SOURCES catalogue_test.cpp checks_test.cpp gpu_start_test.cpp smoke_test.cpp
              USES rw_preflight rw_smoke)
target_compile_definitions(node_checks_test PRIVATE FINDINGS_PAGE="${PROJECT_SOURCE_DIR}/docs/findings.md")
rankwire_test(gpu_sets SOURCES gpu_sets_test.cpp USES rw_preflight)
