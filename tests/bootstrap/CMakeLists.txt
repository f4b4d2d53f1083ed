rankwire_test(control SOURCES control_test.cpp USES test_support)
