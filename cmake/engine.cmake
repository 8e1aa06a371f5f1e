# The engine: everything behind include/lamina.h.
lamina_sources(engine_sources base graph format pass cpu gpu zoo session)
include(cmake/gpu_kernels.cmake)
add_library(lamina_engine STATIC ${engine_sources} ${gpu_kernels})
target_link_libraries(lamina_engine PUBLIC Threads::Threads m z ${CMAKE_DL_LIBS})
if("-static" IN_LIST LAMINA_COMMAND_LINK_FLAGS) # which can load no GPU driver
  set_source_files_properties(src/gpu/driver/library.c PROPERTIES COMPILE_DEFINITIONS LM_STATIC)
endif()

# The ONNX messages, generated from our own schema.
pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET libprotobuf-c)
find_program(PROTOC NAMES protoc-c protoc REQUIRED)
set(onnx_folder ${PROJECT_SOURCE_DIR}/src/format/onnx)
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(OUTPUT ${generated}/schema.pb-c.c ${generated}/schema.pb-c.h
                   COMMAND ${PROTOC} --c_out=${generated} --proto_path=${onnx_folder} schema.proto
                   DEPENDS ${onnx_folder}/schema.proto)
target_sources(lamina_engine PRIVATE ${generated}/schema.pb-c.c)
target_include_directories(lamina_engine SYSTEM PRIVATE ${generated})
target_link_libraries(lamina_engine PUBLIC PkgConfig::PROTOBUF_C)

# Each instruction set's kernels are built with its own flags and reached only after a run-time check.
function(lamina_isa name processor)
  file(GLOB source CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/cpu/kernel/${name}/*.c)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES ${processor})
    set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS "${ARGN}")
  else()
    set_source_files_properties(${source} PROPERTIES HEADER_FILE_ONLY ON)
  endif()
endfunction()
lamina_isa(avx2 "x86_64|AMD64" -mavx2 -mfma -mbmi -mtune=skylake)
lamina_isa(avxvnni "x86_64|AMD64" -mavx2 -mfma -mavxvnni -mtune=skylake)
set(avx512 -mfma -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni -mtune=icelake-server)
lamina_isa(avx512 "x86_64|AMD64" ${avx512})
lamina_isa(avx512vbmi "x86_64|AMD64" ${avx512} -mavx512vbmi)
lamina_isa(avx512bf16 "x86_64|AMD64" ${avx512} -mavx512bf16)
lamina_isa(zen5 "x86_64|AMD64" ${avx512})
lamina_isa(amx "x86_64|AMD64" ${avx512} -mavx512bf16 -mamx-tile -mamx-int8 -mamx-bf16)
set(neon -mtune=cortex-a55)
lamina_isa(neon "aarch64|arm64" ${neon})
lamina_isa(dotprod "aarch64|arm64" ${neon} -march=armv8.2-a+dotprod)
lamina_isa(cortex-a53 "aarch64|arm64" -mtune=cortex-a53)
lamina_isa(cortex-a55 "aarch64|arm64" ${neon} -march=armv8.2-a+dotprod)
lamina_isa(i8mm "aarch64|arm64" ${neon} -march=armv8.2-a+dotprod+i8mm)

# These loops go over every weight while a model loads, and -O2 leaves them scalar.
if(NOT LAMINA_SANITIZE)
  set_source_files_properties(src/cpu/conv/filter.c src/cpu/conv/pack_columns.c PROPERTIES COMPILE_OPTIONS -O3)
endif()

# Unrolled, the kernels take minutes to compile under a sanitizer.
file(GLOB kernel_sources src/cpu/kernel/*/*.c)
if(LAMINA_SANITIZE)
  set_property(SOURCE ${kernel_sources} APPEND PROPERTY COMPILE_DEFINITIONS ROLLED_UP)
endif()
