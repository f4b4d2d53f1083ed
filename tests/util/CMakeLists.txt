rankwire_test(base SOURCES settings_test.cpp status_test.cpp USES test_support)
