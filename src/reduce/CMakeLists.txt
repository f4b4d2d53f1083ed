find_package(hwy REQUIRED)

rankwire_folder(USES hwy::hwy)
# The kernels hold vectors in structs, which SVE forbids; NEON is as wide on the Arm machines that we serve.
target_compile_definitions(rw_reduce PUBLIC "HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
