rankwire_layer(gpu_comm SOURCES choice.cpp device_calls.cpp USES rw_comm rw_gpu_protocol rw_gpu_transport)
if(TARGET rw_gpu)
  target_sources(rw_gpu_comm PRIVATE council.cpp cuda_rank.cpp group_buffers.cpp kernel_path.cpp pair_survey.cpp
                                     proxy.cpp startup.cpp watcher.cpp)
  target_link_libraries(rw_gpu_comm PUBLIC rw_gpu)
else()
  target_sources(rw_gpu_comm PRIVATE without_cuda.cpp)
endif()
