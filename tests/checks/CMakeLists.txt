rankwire_test(diagnose SOURCES cluster_test.cpp config_test.cpp judge_test.cpp USES rw_preflight)
rankwire_test(node_checks SOURCES checks_test.cpp gpu_start_test.cpp smoke_test.cpp USES rw_smoke)
rankwire_test(gpu_sets SOURCES gpu_sets_test.cpp USES rw_preflight)
