/* Armv8.0. */
#define ISA_NAME "neon"

#include "cpu/kernel/neon/lane_products.h"

#include "cpu/kernel/levels.h"
#include "cpu/kernel/template/all.h"
#include "cpu/kernel/template/lookup.h"

/* An index past a quarter's 64 entries leaves its byte as it was. */
INLINE vfloat look_up(const uint8x16x4_t quarter[4], vfloat bytes) {
    const uint8x16_t index = (uint8x16_t)bytes;
    const uint8x16_t low = vqtbx4q_u8(vqtbl4q_u8(quarter[0], index), quarter[1], index ^ 64);
    return (vfloat)(low | vqtbx4q_u8(vqtbl4q_u8(quarter[2], index ^ 128), quarter[3], index ^ 192));
}

static void lookup(const uint8_t table[256], lm_rows to, lm_rows from, int64_t rows, int64_t columns) {
    const uint8x16x4_t quarter[] = {vld1q_u8_x4(table), vld1q_u8_x4(table + 64), vld1q_u8_x4(table + 128),
                                    vld1q_u8_x4(table + 192)};
    LOOK_UP_ROWS(look_up, quarter, to, from, rows, columns)
}

void lm_add_neon(lm_kernels *kernels) {
    *kernels = (lm_kernels){TEMPLATE_KERNELS(6, 6), .lookup = lookup};
    kernels->gemm_short.turn_bytes = sizeof(int16_t);
}
