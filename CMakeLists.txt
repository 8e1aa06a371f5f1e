cmake_minimum_required(VERSION 3.22)
project(lamina VERSION 0.1.0 LANGUAGES C)

option(LAMINA_TOOLS "Build the command and its tools" ON)
option(LAMINA_TESTS "Build the C tests" OFF)
option(LAMINA_WERROR "Treat warnings as errors" OFF)
set(LAMINA_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Contraction is off so that integer steps round alike on every machine.
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -ffp-contract=off
                    -fno-math-errno $<$<BOOL:${LAMINA_WERROR}>:-Werror>)
add_compile_definitions(_GNU_SOURCE)
include_directories(include src)
if(LAMINA_SANITIZE)
  add_compile_options(-g -fsanitize=${LAMINA_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${LAMINA_SANITIZE})
  if(LAMINA_SANITIZE MATCHES address)
    add_compile_definitions(LM_ADDRESS_SANITIZER)
  endif()
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

# Sets `result` to the C files under the given folders of src/.
function(lamina_sources result)
  list(TRANSFORM ARGN REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/\\0/*.c")
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${ARGN})
  set(${result} ${files} PARENT_SCOPE)
endfunction()

include(cmake/engine.cmake)
if(LAMINA_TOOLS)
  include(cmake/tools.cmake)
endif()
if(LAMINA_TESTS)
  enable_testing()
  include(cmake/tests.cmake)
endif()
