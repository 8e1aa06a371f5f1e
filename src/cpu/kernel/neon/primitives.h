#pragma once

#define LANES 4
#define REGISTERS 32
#define HAS_OWN_CLAMPS
#define HAS_OWN_PRODUCTS

#include <arm_neon.h>

#include "cpu/kernel/template/vector.h"

enum { HALF = VECTOR / 2 };

/* Stops the compiler from working an integer out anywhere else, or again for each use. */
#define COMPUTE_HERE(value) __asm__ volatile("" : "+r"(value))

typedef uint32_t any_word __attribute__((may_alias, aligned(1)));
typedef uint64_t any_half __attribute__((may_alias, aligned(1)));

/* The first 4, 8 or 16 bytes of a vector, in one load that stays where it is written. */
INLINE vfloat load_in_order(const char *from, int bytes) {
    vfloat value;
    if (bytes == VECTOR)
        __asm__ volatile("ldr %q0, %1" : "=w"(value) : "m"(*(const any_vector *)from));
    else if (bytes == HALF)
        __asm__ volatile("ldr %d0, %1" : "=w"(value) : "m"(*(const any_half *)from));
    else
        __asm__ volatile("ldr %s0, %1" : "=w"(value) : "m"(*(const any_word *)from));
    return value;
}

INLINE uint64_t load_general(const char *from) {
    uint64_t half;
    __asm__ volatile("ldr %0, %1" : "=r"(half) : "m"(*(const any_half *)from));
    return half;
}

INLINE void insert_upper_half(vfloat *vector, uint64_t half) {
    __asm__ volatile("mov %0.d[1], %1" : "+w"(*vector) : "r"(half));
}

INLINE vfloat v_broadcast(const void *from) {
    int32_t word;
    memcpy(&word, from, sizeof word);
    return (vfloat)vdupq_n_s32(word);
}

INLINE vfloat v_fma(vfloat a, vfloat b, vfloat c) {
    return vfmaq_f32(c, a, b);
}

INLINE vfloat v_mul_add(vfloat a, vfloat b, vfloat c) {
    return v_fma(a, b, c);
}

INLINE vfloat v_min(vfloat a, vfloat b) {
    return vbslq_f32(vcltq_f32(a, b), a, b);
}

INLINE vfloat v_max(vfloat a, vfloat b) {
    return vbslq_f32(vcgtq_f32(a, b), a, b);
}

INLINE vfloat v_clamp(vfloat value, vfloat low, vfloat high) {
    return vminq_f32(vmaxq_f32(value, low), high);
}

INLINE vfloat v_limit(vfloat value, vfloat low, vfloat high) {
    return vminnmq_f32(vmaxnmq_f32(value, low), high);
}

INLINE vfloat v_sqrt(vfloat value) {
    return vsqrtq_f32(value);
}

INLINE vint v_dot_shorts(vint sum, vint a, vint b) {
    const int32x4_t low = vmull_s16(vget_low_s16((int16x8_t)a), vget_low_s16((int16x8_t)b));
    return (vint)((vuint)sum + (vuint)vpaddq_s32(low, vmull_high_s16((int16x8_t)a, (int16x8_t)b)));
}

INLINE vint v_load_bytes(const void *from) {
    uint32_t bytes;
    memcpy(&bytes, from, sizeof bytes);
    return (vint)vmovl_u16(vget_low_u16(vmovl_u8((uint8x8_t)vdup_n_u32(bytes))));
}

INLINE vshort v_load_bytes_as_shorts(const void *from) {
    return (vshort)vmovl_u8(vld1_u8(from));
}

INLINE vshort v_pack_shorts(vint a, vint b) {
    return vuzp1q_s16((int16x8_t)a, (int16x8_t)b);
}

INLINE vbyte v_saturate_quad(vint a, vint b, vint c, vint d) {
    return vqmovun_high_s16(vqmovun_s16(vqmovn_high_s32(vqmovn_s32(a), b)), vqmovn_high_s32(vqmovn_s32(c), d));
}

INLINE vbyte v_order_quad(vbyte quad) {
    return quad;
}

INLINE vbyte v_clamp_bytes(vbyte value, vbyte low, vbyte high) {
    return vminq_u8(vmaxq_u8(value, low), high);
}

#ifdef HAS_DOT_BYTES
INLINE vint v_dot_bytes(vint sum, vint activations, vint weights) {
    return vdotq_s32(sum, (int8x16_t)activations, (int8x16_t)weights);
}

INLINE vbyte v_zip_bytes(vbyte a, vbyte b, bool high) {
    return high ? vzip2q_u8(a, b) : vzip1q_u8(a, b);
}

INLINE vint v_zip_pairs(vbyte a, vbyte b, bool high) {
    return (vint)(high ? vzip2q_u16((uint16x8_t)a, (uint16x8_t)b) : vzip1q_u16((uint16x8_t)a, (uint16x8_t)b));
}
#endif
