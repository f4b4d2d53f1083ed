if(NOT TARGET rw_cuda)
  rankwire_folder(ONLY without_cuda.cpp USES rw_util)
  return()
endif()

rankwire_folder(WITHOUT without_cuda.cpp USES rw_cuda rw_topology rw_monitor)
rankwire_fat_binary(pattern.cu EMBED_IN pair_probe.cpp)
