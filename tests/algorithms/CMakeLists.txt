rankwire_test(schedule SOURCES schedule_test.cpp verifier.cpp USES rw_algorithms)
