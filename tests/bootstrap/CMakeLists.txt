rankwire_test(bootstrap LABEL core SOURCES control_test.cpp USES test_support)
rankwire_test(scale SOURCES scale_test.cpp USES test_support)
target_link_options(scale_test PRIVATE LINKER:--wrap=send,--wrap=_Znwm)
