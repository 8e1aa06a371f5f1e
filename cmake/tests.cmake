# Each tests/unit/**/*_test.c is one cmocka program.
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
file(GLOB_RECURSE unit_tests CONFIGURE_DEPENDS tests/unit/*_test.c)
foreach(source ${unit_tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
  target_include_directories(${name} PRIVATE tests)
  target_link_libraries(${name} PRIVATE $<TARGET_NAME_IF_EXISTS:lamina_tools> lamina_engine PkgConfig::CMOCKA)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

# The checkers again, on the same kernel sources with the newer x86 instructions emulated.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(emulated_isas avxvnni/kernels avx512/kernels avx512/narrow avx512vbmi/kernels avx512bf16/kernels zen5/kernels amx/kernels)
  foreach(isa ${emulated_isas})
    # A file of its own, which does not inherit the real one's flags.
    file(CONFIGURE OUTPUT emulated/${isa}.c CONTENT "#include \"cpu/kernel/${isa}.c\"\n")
  endforeach()
  list(TRANSFORM emulated_isas REPLACE ".+" "${PROJECT_BINARY_DIR}/emulated/\\0.c" OUTPUT_VARIABLE emulated_sources)
  add_library(emulated_kernels OBJECT ${emulated_sources} tests/unit/cpu/emulated/tiles.c tests/unit/cpu/emulated/features.c)
  target_include_directories(emulated_kernels BEFORE PRIVATE tests/unit/cpu/emulated)
  target_compile_options(emulated_kernels PRIVATE -Wno-psabi -fno-sanitize=undefined) # SIMDe shifts into the sign bit
  target_compile_definitions(emulated_kernels PUBLIC EMULATED)
  foreach(name kernels_test layers_test paired_test)
    add_executable(emulated_${name} tests/unit/cpu/${name}.c)
    set_target_properties(emulated_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
    target_include_directories(emulated_${name} PRIVATE tests)
    target_link_libraries(emulated_${name} PRIVATE emulated_kernels lamina_engine PkgConfig::CMOCKA)
    add_test(NAME emulated_${name} COMMAND emulated_${name})
  endforeach()
endif()

# Drives the TFLite writer for the Python tests.
add_executable(edit_tflite tests/tflite/edit_tflite.c)
set_target_properties(edit_tflite PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
target_link_libraries(edit_tflite PRIVATE lamina_engine)

# Reads a model of either format and writes it back.
add_executable(rewrite_model tests/onnx_format/rewrite_model.c)
set_target_properties(rewrite_model PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
target_link_libraries(rewrite_model PRIVATE lamina_engine)

# This test stands between the library and the allocator.
target_link_options(allocation_test PRIVATE
                    LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=aligned_alloc,--wrap=mmap)

# Fails each allocation in turn. Its own copy of the arena takes the place of the engine's.
add_executable(fail_allocations tests/fuzz/fail_allocations.c tests/fuzz/exercise.c src/base/arena.c)
set_target_properties(fail_allocations PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
target_compile_definitions(fail_allocations PRIVATE LM_ARENA_BLOCK_BYTES=1)
target_include_directories(fail_allocations PRIVATE tests)
target_link_libraries(fail_allocations PRIVATE lamina_engine)
target_link_options(fail_allocations PRIVATE LINKER:--wrap=aligned_alloc,--wrap=calloc,--wrap=free,--wrap=malloc,--wrap=realloc)

# The fuzz targets need clang to link. Compiled here too, they meet the warnings and the linter.
add_library(fuzz_sources OBJECT tests/fuzz/fuzz.c tests/fuzz/mutate.c tests/fuzz/report_fuzz.c)
target_compile_definitions(fuzz_sources PRIVATE FUZZ_FORMAT="onnx")
target_include_directories(fuzz_sources SYSTEM PRIVATE ${generated})
target_include_directories(fuzz_sources PRIVATE tests)
target_link_libraries(fuzz_sources PRIVATE lamina_engine)
