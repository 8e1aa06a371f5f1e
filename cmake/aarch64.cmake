# The toolchain of `make aarch64`: Debian's cross compiler, and the libraries that scripts/aarch64-libraries unpacks.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)

get_property(is_trial GLOBAL PROPERTY IN_TRY_COMPILE)
if(is_trial) # which has a build folder of its own
  return()
endif()

set(libraries ${CMAKE_BINARY_DIR}/libraries)
set(CMAKE_FIND_ROOT_PATH ${libraries})
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${libraries})
set(ENV{PKG_CONFIG_LIBDIR} ${libraries}/usr/lib/aarch64-linux-gnu/pkgconfig)
set(CMAKE_C_STANDARD_INCLUDE_DIRECTORIES ${libraries}/usr/include ${libraries}/usr/include/aarch64-linux-gnu)
set(CMAKE_C_FLAGS_INIT "-march=armv8-a -ffunction-sections -fdata-sections")
set(CMAKE_EXE_LINKER_FLAGS_INIT "-L\"${libraries}/usr/lib/aarch64-linux-gnu\" -Wl,--gc-sections")
set(CMAKE_C_STANDARD_LIBRARIES "-lz -lm") # last, for the static libpng and libexif
set(LAMINA_COMMAND_LINK_FLAGS -static -s)
