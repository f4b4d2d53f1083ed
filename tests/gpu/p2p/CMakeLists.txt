if(TARGET fake_cuda)
  rankwire_test(peer SOURCES peer_test.cpp USES test_support fake_cuda)
endif()
