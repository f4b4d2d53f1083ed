# Cross-compiles for AArch64, against the libraries that scripts/fetch-arm-libraries.sh has put in <build>/sysroot.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)

set(sysroot ${CMAKE_BINARY_DIR}/sysroot CACHE PATH "")
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES sysroot)  # a trial build has a directory of its own
set(libraries ${sysroot}/usr/lib/aarch64-linux-gnu)
set(CMAKE_PREFIX_PATH ${sysroot}/usr)
set(CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES ${sysroot}/usr/include/aarch64-linux-gnu)
set(CMAKE_EXE_LINKER_FLAGS_INIT -L${libraries})
set(CMAKE_SHARED_LINKER_FLAGS_INIT -L${libraries})
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH=${libraries})
set(CMAKE_SKIP_RPATH ON)
set(ENV{PKG_CONFIG_PATH} ${libraries}/pkgconfig)
