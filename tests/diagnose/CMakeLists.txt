rankwire_test(diagnose SOURCES cluster_test.cpp config_test.cpp judge_test.cpp USES rw_diagnose)
rankwire_test(node_checks SOURCES checks_test.cpp gpu_start_test.cpp smoke_test.cpp USES rw_smoke_report rw_smoke_screen)
rankwire_test(gpu_sets SOURCES gpu_sets_test.cpp USES rw_diagnose)
