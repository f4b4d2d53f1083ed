if(NOT TARGET rw_cuda)
  return()
endif()

rankwire_folder(USES rw_p2p rw_kernels)
rankwire_fat_binary(../kernels/kernels.cu EMBED_IN kernels.cpp)
