/* The vector types of the kernel templates. An instruction set defines LANES, includes this, and then defines the
 * primitives declared at the end. */
#pragma once

#include <string.h>

#include "base/size.h"
#include "cpu/kernel/kernels.h"
#include "graph/rounding.h"

#if defined(EMULATED) || defined(ROLLED_UP) /* builds for checking, which would take minutes in the fast form */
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

/* With memcpy, gcc sends some vectors through the stack. */
typedef vfloat any_vector __attribute__((may_alias, aligned(1)));

INLINE vfloat v_load(const void *from) {
    return *(const any_vector *)from;
}

INLINE void v_store(void *to, vfloat value) {
    *(any_vector *)to = value;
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

INLINE vint v_is_nan(vfloat value) {
    const vfloat same = value;
    return value != same;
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
/* The lanes of `a`, then those of `b`; each must fit. */
INLINE vshort v_pack_shorts(vint a, vint b);

/* Each 16 bytes hold four lanes of `a`, then those of `b`, `c` and `d`, limited to 0 to 255. */
INLINE vbyte v_saturate_quad(vint a, vint b, vint c, vint d);
/* From that order to all of `a` first. */
INLINE vbyte v_order_quad(vbyte quad);
INLINE vbyte v_clamp_bytes(vbyte value, vbyte low, vbyte high);

#ifdef HAS_DOT_BYTES
/* Adds to each lane the four products of its bytes. */
INLINE vint v_dot_bytes(vint sum, vint activations, vint weights);
/* Within each 16 bytes, the low or high halves of `a` and `b` take turns, by bytes or by pairs of them. */
INLINE vbyte v_zip_bytes(vbyte a, vbyte b, bool high);
INLINE vint v_zip_pairs(vbyte a, vbyte b, bool high);
#endif

/* Pieces of 16 bytes, `step` apart. */
INLINE vfloat v_load_pieces(const char *from, int64_t step);

#if LANES == 4
INLINE vfloat v_load_pieces(const char *from, int64_t step) {
    (void)step;
    return v_load(from);
}
#endif

/* Moves that quarter of a vector, and the next, to the start. */
INLINE vfloat v_from_quarter(vfloat value, int quarter) {
#if LANES == 16
#define FROM_LANE(i) i, i + 1, i + 2, i + 3, i + 4, i + 5, i + 6, i + 7, -1, -1, -1, -1, -1, -1, -1, -1
#elif LANES == 8
#define FROM_LANE(i) i, i + 1, i + 2, i + 3, -1, -1, -1, -1
#else
#define FROM_LANE(i) i, i + 1, -1, -1
#endif
    return quarter == 0   ? value
           : quarter == 1 ? __builtin_shufflevector(value, value, FROM_LANE(LANES / 4))
           : quarter == 2 ? __builtin_shufflevector(value, value, FROM_LANE(LANES / 2))
                          : __builtin_shufflevector(value, value, FROM_LANE(3 * LANES / 4));
#undef FROM_LANE
}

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

/* sum + a * b. On x86 it stays in the sum's own register: given the choice of three forms, gcc shuffles and spills. */
INLINE vfloat v_accumulate(vfloat sum, vfloat a, vfloat b) {
#if defined(__FMA__) && !defined(EMULATED)
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return v_mul_add(a, b, sum);
#endif
}

/* The value is computed here, and not where it is used. gcc does not schedule for x86. */
INLINE vfloat v_in_order(vfloat value) {
#if defined(__FMA__) && !defined(EMULATED) && !defined(ROLLED_UP)
    __asm__ volatile("" : "+v"(value));
#endif
    return value;
}
