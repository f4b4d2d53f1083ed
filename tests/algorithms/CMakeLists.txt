rankwire_test(algorithms LABEL core SOURCES schedule_test.cpp verifier.cpp USES rw_algorithms)
