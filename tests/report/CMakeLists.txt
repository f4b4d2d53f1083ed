rankwire_test(report SOURCES formats_test.cpp node_choice_test.cpp report_test.cpp USES rw_preflight)
rankwire_test(node_lists SOURCES node_lists_test.cpp USES rw_smoke)
