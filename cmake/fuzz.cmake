# The libFuzzer targets, one per format. They need clang.
target_compile_options(lamina_engine PRIVATE -fsanitize=fuzzer-no-link)
# The unrolled kernels keep the address checks alone: the rest would take minutes to compile and guide nothing.
file(GLOB kernel_sources src/cpu/kernel/*/kernels.c)
set_property(SOURCE ${kernel_sources} APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=undefined,fuzzer-no-link -gline-tables-only)
set(budgeted aligned_alloc lm_memory_available lm_node_evaluate lm_interpret lm_plan_find)
list(TRANSFORM budgeted PREPEND LINKER:--wrap=)
foreach(format onnx tflite npy)
  add_executable(fuzz_${format} tests/fuzz/fuzz.c tests/fuzz/exercise.c)
  target_compile_definitions(fuzz_${format} PRIVATE FUZZ_FORMAT="${format}")
  target_include_directories(fuzz_${format} PRIVATE tests)
  target_link_libraries(fuzz_${format} PRIVATE lamina_engine)
  target_link_options(fuzz_${format} PRIVATE -fsanitize=fuzzer ${budgeted})
endforeach()
