rankwire_test(algorithms LABEL core SOURCES hierarchical_test.cpp schedule_test.cpp verifier.cpp USES rw_algorithms)
