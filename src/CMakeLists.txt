# The library, lowest folder first. docs/architecture.md says what each is for.
rankwire_folders(reduce)
rankwire_folders(util vendor topology/system topology/net topology/gpus topology algorithms plan bootstrap monitor
                 observer transport transport/verbs BATCH core)
if(TARGET rw_batch_core)  # Its hot code is in headers, and is compiled where it is used.
  target_compile_options(rw_batch_core PRIVATE $<$<CONFIG:Release>:-O2>)
endif()
rankwire_folders(calls host vendor/cuda gpu/kernels gpu/p2p gpu/backends)
rankwire_folders(comm/connections comm/init comm comm/device BATCH comm)
rankwire_folders(api dropin)
