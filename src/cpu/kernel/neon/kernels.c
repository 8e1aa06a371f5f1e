/* Armv8.0. */
#define ISA_NAME "neon"

#include "cpu/kernel/neon/lane_products.h"

#include "cpu/kernel/levels.h"
#include "cpu/kernel/template/all.h"

/* An index past a quarter's 64 entries leaves its byte as it was. */
static void lookup(const uint8_t table[256], uint8_t *to, const uint8_t *from, int64_t count) {
    const uint8x16x4_t first = vld1q_u8_x4(table), second = vld1q_u8_x4(table + 64);
    const uint8x16x4_t third = vld1q_u8_x4(table + 128), fourth = vld1q_u8_x4(table + 192);
    int64_t i = 0;
    for (; i + VECTOR <= count; i += VECTOR) {
        const uint8x16_t index = vld1q_u8(from + i);
        const uint8x16_t low = vqtbx4q_u8(vqtbl4q_u8(first, index), second, index ^ 64);
        vst1q_u8(to + i, low | vqtbx4q_u8(vqtbl4q_u8(third, index ^ 128), fourth, index ^ 192));
    }
    for (; i < count; i++)
        to[i] = table[from[i]];
}

void lm_add_neon(lm_kernels *kernels) {
    *kernels = (lm_kernels){TEMPLATE_KERNELS(6, 6), .lookup = lookup};
    kernels->gemm_short.turn_bytes = sizeof(int16_t);
}
