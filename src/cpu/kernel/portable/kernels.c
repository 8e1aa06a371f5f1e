/* Plain C on 16-byte vectors, which the compiler maps to whatever the baseline offers. */
#define LANES 4
#define ISA_NAME "portable"
#define REGISTERS 16

#include "cpu/kernel/template/vector.h"

#define EACH_LANE(type, expression) \
    type result = {0}; \
    for (int i = 0; i < (int)(sizeof result / sizeof result[0]); i++) \
        result[i] = (expression); \
    return result

INLINE vfloat v_broadcast(const void *from) {
    int32_t word;
    memcpy(&word, from, sizeof word);
    return (vfloat)(word + (vint){0});
}

INLINE vfloat v_fma(vfloat a, vfloat b, vfloat c) {
    EACH_LANE(vfloat, fmaf(a[i], b[i], c[i]));
}

INLINE vfloat v_mul_add(vfloat a, vfloat b, vfloat c) {
    return a * b + c;
}

INLINE vfloat v_min(vfloat a, vfloat b) {
    return v_select(a < b, a, b);
}

INLINE vfloat v_max(vfloat a, vfloat b) {
    return v_select(a > b, a, b);
}

INLINE vfloat v_sqrt(vfloat value) {
    EACH_LANE(vfloat, sqrtf(value[i]));
}

INLINE vint v_dot_shorts(vint sum, vint a, vint b) {
    const vint low = ((vint)((vuint)a << 16) >> 16) * ((vint)((vuint)b << 16) >> 16), high = (a >> 16) * (b >> 16);
    return (vint)((vuint)sum + (vuint)low + (vuint)high);
}

INLINE vint v_load_bytes(const void *from) {
    EACH_LANE(vint, ((const uint8_t *)from)[i]);
}

INLINE vshort v_load_bytes_as_shorts(const void *from) {
    EACH_LANE(vshort, ((const uint8_t *)from)[i]);
}

INLINE vshort v_pack_shorts(vint a, vint b) {
    EACH_LANE(vshort, (int16_t)(i < LANES ? a : b)[i % LANES]);
}

INLINE vbyte v_saturate_quad(vint a, vint b, vint c, vint d) {
    const vint quad[] = {a, b, c, d};
    EACH_LANE(vbyte, (uint8_t)lm_clamp(quad[i / LANES][i % LANES], 0, UINT8_MAX));
}

INLINE vbyte v_order_quad(vbyte quad) {
    return quad;
}

INLINE vbyte v_clamp_bytes(vbyte value, vbyte low, vbyte high) {
    EACH_LANE(vbyte, (uint8_t)lm_clamp(value[i], low[i], high[i]));
}

static void lookup(const uint8_t table[256], lm_rows to, lm_rows from, int64_t rows, int64_t columns) {
    for (; rows > 0; rows--, to.data += to.stride, from.data += from.stride)
        for (int64_t i = 0; i < columns; i++)
            to.data[i] = (char)table[(uint8_t)from.data[i]];
}

#include "cpu/kernel/template/all.h"

const lm_kernels lm_kernels_portable = {TEMPLATE_KERNELS(4, 4), .lookup = lookup};
