# Cross-compiles for AArch64, against the libraries that scripts/fetch-arm-libraries.sh has put in <build>/sysroot.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)

set(sysroot ${CMAKE_BINARY_DIR}/sysroot)
set(libraries ${sysroot}/usr/lib/aarch64-linux-gnu)
set(CMAKE_PREFIX_PATH ${sysroot}/usr)
set(CMAKE_EXE_LINKER_FLAGS_INIT -L${libraries})
set(CMAKE_SHARED_LINKER_FLAGS_INIT -L${libraries})
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH=${libraries})

# This machine's files say where the headers are, which all architectures share.
execute_process(COMMAND pkg-config --variable pc_path pkg-config OUTPUT_VARIABLE own_files OUTPUT_STRIP_TRAILING_WHITESPACE)
set(ENV{PKG_CONFIG_LIBDIR} ${libraries}/pkgconfig:${own_files})
