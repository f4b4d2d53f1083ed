rankwire_test(diagnose SOURCES cluster_test.cpp config_test.cpp judge_test.cpp USES rw_diagnose)
