# Compiles kernels to fat binaries. CMake's CUDA language would link the CUDA runtime, which the project does without.

set(RANKWIRE_CUDA_ARCHITECTURES "" CACHE STRING "GPUs to compile for, such as 90;121. Empty: all, from the T4 on")

# Sets `result` to the compute capabilities to compile for, lowest first.
function(rankwire_cuda_architectures result)
  set(architectures ${RANKWIRE_CUDA_ARCHITECTURES})
  if(NOT architectures)
    # A binary travels to other nodes. Code runs on later GPUs of its major version, so 80 serves the L4 and 120 the GB10.
    execute_process(COMMAND ${RANKWIRE_NVCC} --list-gpu-code OUTPUT_VARIABLE known)
    string(REGEX MATCHALL "[0-9]+" architectures "${known}")
    list(FILTER architectures INCLUDE REGEX "^(75|80|90|100|110|120)$")
  endif()
  list(REMOVE_DUPLICATES architectures)
  list(SORT architectures COMPARE NATURAL)
  set(${result} ${architectures} PARENT_SCOPE)
endfunction()

# rankwire_fat_binary(FILE.cu EMBED_IN FILE.cpp) compiles the first and gives the second its path, as RW_FAT_BINARY.
# The PTX is left beside it, with the extension .ptx.
function(rankwire_fat_binary source)
  cmake_parse_arguments(arg "" "EMBED_IN" "" ${ARGN})
  cmake_path(GET source STEM name)
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/${name})
  set(flags --fmad=false)  # as on the host, a fused multiply-add would change the bits
  if(RANKWIRE_WERROR)
    list(APPEND flags --Werror=all-warnings)
  endif()

  # The source needs nothing that only a newer GPU has, so it is compiled once, for the oldest. That PTX is assembled
  # for each of the others, and kept for GPUs that are newer still.
  rankwire_cuda_architectures(architectures)
  list(GET architectures 0 oldest)
  list(TRANSFORM architectures PREPEND sm_)
  list(JOIN architectures "," codes)
  add_custom_command(
    OUTPUT ${stem}.fatbin ${stem}.ptx
    COMMAND ${RANKWIRE_NVCC} ${flags} -std=c++20 --expt-relaxed-constexpr -arch=compute_${oldest}
            -I${PROJECT_SOURCE_DIR}/src -I${PROJECT_SOURCE_DIR}/include -MD -MF ${stem}.d -MT ${stem}.fatbin
            -ptx ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${stem}.ptx
    COMMAND ${RANKWIRE_NVCC} ${flags} -arch=compute_${oldest} -code=${codes},compute_${oldest}
            --threads 0 -Xfatbin=-compress-all -fatbin ${stem}.ptx -o ${stem}.fatbin
    DEPENDS ${source}
    DEPFILE ${stem}.d
    COMMENT "Compiling ${source} for ${codes}"
    VERBATIM)
  set_source_files_properties(${arg_EMBED_IN} PROPERTIES
    OBJECT_DEPENDS ${stem}.fatbin COMPILE_DEFINITIONS RW_FAT_BINARY="${stem}.fatbin")
endfunction()
