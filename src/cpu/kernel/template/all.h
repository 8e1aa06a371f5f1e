/* Every template, and the table entries for them. Needs vector.h's primitives, ISA_NAME and the count of REGISTERS. */
#pragma once

#include "cpu/kernel/template/affine.h"
#include "cpu/kernel/template/attention.h"
#include "cpu/kernel/template/convert.h"
#include "cpu/kernel/template/depthwise.h"
#include "cpu/kernel/template/depthwise_3x3.h"
#include "cpu/kernel/template/elementwise.h"
#include "cpu/kernel/template/gemm.h"
#include "cpu/kernel/template/half.h"
#include "cpu/kernel/template/interleave.h"
#include "cpu/kernel/template/lines.h"
#include "cpu/kernel/template/pool.h"
#include "cpu/kernel/template/transpose.h"
#include "cpu/kernel/template/winograd.h"

#define TEMPLATE_KERNELS(float_macs_per_cycle, short_macs_per_cycle) \
    .name = ISA_NAME, .lanes = LANES, .gemm_float = GEMM_KERNEL(LM_STORE_REAL, float_macs_per_cycle, gemm_float), \
    .gemm_short = GEMM_KERNEL(LM_STORE_CENTRED_SHORT, short_macs_per_cycle, gemm_short), .finish = finish, \
    .depthwise = depthwise, .depthwise_3x3 = REGISTERS < 32 ? NULL : depthwise_3x3, \
    .winograd_float = {winograd_input_float, winograd_output_float}, \
    .winograd_short = {winograd_input_short, winograd_output_short}, .convert = convert, \
    .interleave_floats = interleave_floats, .interleave_bytes = interleave_bytes, .widen_range = widen_range, \
    .unary = unary, .binary = binary, .from_halves = from_halves, .to_halves = to_halves, .pool = pool, \
    .affine = affine, .blend = blend, .along_rows = along_rows, .down_columns = down_columns, \
    .greatest_bytes = greatest_bytes, .transpose = transpose, .weigh_scores = weigh_scores, .scale_rows = scale_rows
