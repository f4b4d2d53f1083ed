rankwire_layer(execute SOURCES engine.cpp open_buffers.cpp operation.cpp watchdog.cpp
  USES rw_reduce rw_schedule rw_transport)
# Merging scalar moves into vector ones makes loads wait for earlier stores, which here wait for another core.
target_compile_options(rw_execute PRIVATE -fno-tree-slp-vectorize)
