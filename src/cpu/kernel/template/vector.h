/* The vector types of the kernel templates. An instruction set defines LANES, includes this, and then defines the
 * primitives declared at the end. */
#pragma once

#include <string.h>

#include "base/size.h"
#include "cpu/kernel/kernels.h"
#include "graph/rounding.h"

#ifdef EMULATED /* the checker's build, which would take minutes to compile in the fast form */
#define INLINE static inline
#define LM_UNROLL
#else
#define INLINE static inline __attribute__((always_inline))
#define LM_UNROLL _Pragma("GCC unroll 16")
#endif

#ifndef HAS_MASKS
#define HAS_MASKS 0
#endif

enum { VECTOR = 4 * LANES };

typedef float vfloat __attribute__((vector_size(VECTOR)));
typedef int32_t vint __attribute__((vector_size(VECTOR)));
typedef uint32_t vuint __attribute__((vector_size(VECTOR)));
typedef int16_t vshort __attribute__((vector_size(VECTOR)));
typedef uint8_t vbyte __attribute__((vector_size(VECTOR)));

INLINE vfloat v_load(const void *from) {
    vfloat value;
    memcpy(&value, from, sizeof value);
    return value;
}

INLINE void v_store(void *to, vfloat value) {
    memcpy(to, &value, sizeof value);
}

/* Fewer than 128 bytes, without a call. */
INLINE void copy_short(void *to, const void *from, int64_t bytes) {
    int64_t at = 0;
    LM_UNROLL
    for (size_t piece = 64; piece; piece /= 2)
        if (piece <= VECTOR && (bytes & (int64_t)piece)) {
            memcpy((char *)to + at, (const char *)from + at, piece);
            at += (int64_t)piece;
        }
}

#if HAS_MASKS
INLINE vfloat v_load_masked(const void *from, int64_t bytes);
INLINE void v_store_masked(void *to, vfloat value, int64_t bytes);
#endif

/* The first `bytes` of a vector; the rest is zero. */
INLINE vfloat v_load_part(const void *from, int64_t bytes) {
#if HAS_MASKS
    if (!__builtin_constant_p(bytes) || bytes < VECTOR)
        return v_load_masked(from, bytes);
#endif
    vfloat value = {0};
    copy_short(&value, from, bytes);
    return value;
}

INLINE void v_store_part(void *to, vfloat value, int64_t bytes) {
#if HAS_MASKS
    if (!__builtin_constant_p(bytes)) {
        v_store_masked(to, value, bytes);
        return;
    }
#endif
    copy_short(to, &value, bytes);
}

INLINE vfloat v_splat(float value) {
    return value - (vfloat){0};
}

INLINE vfloat v_select(vint mask, vfloat yes, vfloat no) {
    return (vfloat)((mask & (vint)yes) | (~mask & (vint)no));
}

INLINE vfloat v_from_int(vint value) {
    return __builtin_convertvector(value, vfloat);
}

/* The four bytes at `from` in every lane. */
INLINE vfloat v_broadcast(const void *from);
/* a * b + c with one rounding, whatever it costs. */
INLINE vfloat v_fma(vfloat a, vfloat b, vfloat c);
/* The same, rounded as is fastest. */
INLINE vfloat v_mul_add(vfloat a, vfloat b, vfloat c);
/* These give `b` when either is NaN. */
INLINE vfloat v_min(vfloat a, vfloat b);
INLINE vfloat v_max(vfloat a, vfloat b);
INLINE vfloat v_sqrt(vfloat value);
/* Adds to each lane the two products of its int16 halves in `a` and `b`. */
INLINE vint v_dot_shorts(vint sum, vint a, vint b);
/* LANES bytes as lanes, and 2 * LANES as int16. */
INLINE vint v_load_bytes(const void *from);
INLINE vshort v_load_bytes_as_shorts(const void *from);
/* The lanes of `a`, then those of `b`; each must fit. The bytes fill the first half of the result. */
INLINE vshort v_pack_shorts(vint a, vint b);
INLINE vbyte v_pack_bytes(vint a, vint b);

/* A NaN stays one in the first, and gives `low` in the second. */
INLINE vfloat v_clamp(vfloat value, vfloat low, vfloat high);
INLINE vfloat v_limit(vfloat value, vfloat low, vfloat high);

#ifndef HAS_OWN_CLAMPS
INLINE vfloat v_clamp(vfloat value, vfloat low, vfloat high) {
    return v_min(high, v_max(low, value));
}

INLINE vfloat v_limit(vfloat value, vfloat low, vfloat high) {
    return v_min(v_max(value, low), high);
}
#endif

/* Stops the compiler from loading a value again for each use. */
#if defined(__AVX2__) && !defined(EMULATED)
#define KEEP_IN_REGISTER(value) __asm__("" : "+v"(value))
#else
#define KEEP_IN_REGISTER(value) ((void)0)
#endif
