rankwire_test(comm LABEL core SOURCES api_test.cpp buffers_test.cpp collectives_test.cpp connections_test.cpp endurance_test.cpp
  failure_test.cpp membership_test.cpp shrink_test.cpp USES test_support)
set_source_files_properties(endurance_test.cpp PROPERTIES COMPILE_OPTIONS -fno-access-control)  # to wind counters on

rankwire_test(startup LABEL core SOURCES startup_test.cpp USES test_support)
target_link_options(startup_test PRIVATE LINKER:--wrap=mmap,--wrap=setsockopt)

rankwire_test(resources SOURCES resources_test.cpp USES test_support)
target_link_options(resources_test PRIVATE LINKER:--wrap=_Znwm,--wrap=pthread_mutex_lock)
