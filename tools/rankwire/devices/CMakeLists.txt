if(TARGET rw_cuda)
  rankwire_folder(WITHOUT no_accelerator.cpp USES rw_api rw_cuda rw_checks rw_amd)
else()
  rankwire_folder(WITHOUT cuda_accelerator.cpp USES rw_api rw_checks rw_amd)
endif()
target_compile_options(rw_devices PRIVATE $<$<CONFIG:Release>:-O3>)  # it makes and checks test data
