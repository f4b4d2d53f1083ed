rankwire_test(report SOURCES formats_test.cpp report_test.cpp USES rw_report)
