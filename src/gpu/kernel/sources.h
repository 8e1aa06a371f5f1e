/* The text of each .cl file in this folder, which the build puts in the library. */
#pragma once

extern const char lm_source_opencl[], lm_source_cuda[], lm_source_common[], lm_source_map[], lm_source_window[],
    lm_source_lines[], lm_source_product[];
