/* What every kernel shares. A kernel's text is its dialect, this file, its tiling, its layer, then its template.
 *
 * The layer defines, for each operand `name`:
 *   name_ROW(m), name_STEP   element c of row m lies at name_ROW(m) + c * name_STEP
 *   name_ALIGNMENT           the widest vector that may be taken along a row
 *   read_name, write_name    move a vector of n values as floats
 * and finish(ARGUMENTS, m, c, values), which takes WIDTH results through the fused operators and stores them. */
typedef float floats1;
typedef float2 floats2;
typedef float4 floats4;
typedef unsigned short halves1;
typedef ushort2 halves2;
typedef ushort4 halves4;

#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)
#define CEILING(a, b) (((a) + (b)-1) / (b))
#define OVER(index, below) ((int)((unsigned)(index) / (below)))
#define PLACE(index, below, extent) ((int)((unsigned)(index) / (below) % (extent)))
#define WITHIN(index, extent) ((unsigned)(index) < (extent))
#define ENDLESS FROM_BITS(0x7f800000u)

#define AS_IS(value) (value)
#define UNPACK1(to, v, f) (to)[0] = f(v)
#define UNPACK2(to, v, f) (to)[0] = f(v.x), (to)[1] = f(v.y)
#define UNPACK4(to, v, f) UNPACK2(to, v, f), (to)[2] = f(v.z), (to)[3] = f(v.w)
#define PACK1(v, from, f) v = f((from)[0])
#define PACK2(v, from, f) v.x = f((from)[0]), v.y = f((from)[1])
#define PACK4(v, from, f) PACK2(v, from, f), v.z = f((from)[2]), v.w = f((from)[3])

#define LOAD_VECTOR(space, type, convert, n, to, from) \
    do { \
        const type##n vector = *(space const type##n *)(from); \
        UNPACK##n(to, vector, convert); \
    } while (0)
#define STORE_VECTOR(space, type, convert, n, to, from) \
    do { \
        type##n vector; \
        PACK##n(vector, from, convert); \
        *(space type##n *)(to) = vector; \
    } while (0)
#define LOAD(space, type, convert, n, to, from) LOAD_VECTOR(space, type, convert, n, to, from)
#define STORE(space, type, convert, n, to, from) STORE_VECTOR(space, type, convert, n, to, from)

/* `n` neighbours in a row: one vector where the layout allows it. */
#define MOVE_RUN(verb, name, n, values, at) \
    do { \
        if (name##_ALIGNMENT >= n) \
            verb##_##name(n, values, at); \
        else \
            EACH(lane, n) verb##_##name(1, (values) + lane, (at) + lane * name##_STEP); \
    } while (0)
#define READ(name, n, to, at) MOVE_RUN(read, name, n, to, at)
#define WRITE(name, n, from, at) MOVE_RUN(write, name, n, from, at)
#define AT(name, m, c) (name##_ROW(m) + (c)*name##_STEP)

/* These pass a NaN on, as fmax and fmin do not. */
DEVICE float larger(const float x, const float y) {
    return x < y || y != y ? y : x;
}

DEVICE float smaller(const float x, const float y) {
    return x > y || y != y ? y : x;
}

DEVICE float bounded(const float x, const float low, const float high) {
    return x < low ? low : x > high ? high : x;
}

DEVICE float logistic(const float x) {
    return 1.0f / (1.0f + exp(-x));
}

DEVICE float softplus(const float x) {
    return (x > 0.0f ? x : 0.0f) + log1p(exp(-fabs(x)));
}

DEVICE float gelu(const float x, const bool approximate) {
    return 0.5f * x * (1.0f + (approximate ? tanh(0.79788456f * (x + 0.044715f * x * x * x)) : erf(0.70710678f * x)));
}
