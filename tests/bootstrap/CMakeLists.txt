rankwire_test(bootstrap LABEL core SOURCES control_test.cpp USES test_support)
