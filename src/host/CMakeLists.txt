rankwire_folder(USES rw_calls rw_transport)
# Merging scalar moves into vector ones makes loads wait for earlier stores, which here wait for another core.
target_compile_options(rw_host PRIVATE -fno-tree-slp-vectorize)
