/* The micro-kernels of one instruction set. They allocate nothing and know nothing of tensors. All strides are in
 * bytes. Unless it says otherwise, a kernel touches no byte outside the elements that it is given. */
#pragma once

#include "base/status.h"

/* No vector is wider. Memory that a kernel may read in whole vectors is padded by this much. */
enum { LM_VECTOR_BYTES = 64 };

typedef enum lm_storage {
    LM_STORE_REAL,          /* float32 */
    LM_STORE_BYTE,          /* an 8-bit quantised value */
    LM_STORE_CENTRED_SHORT, /* that value less its zero point, as int16 */
    LM_STORE_CENTRED_FLOAT, /* the same as float32 */
} lm_storage;

/* Kernels see every quantised value as unsigned: an int8 has `flip` 0x80 and a zero point 128 higher. */
typedef struct lm_encoding {
    lm_storage storage;
    uint8_t flip;
    int32_t zero;
    float scale;
} lm_encoding;

static inline int64_t lm_storage_bytes(lm_storage storage) {
    return storage == LM_STORE_BYTE ? 1 : storage == LM_STORE_CENTRED_SHORT ? 2 : 4;
}

/* Rows of consecutive elements. */
typedef struct lm_rows {
    char *data;
    int64_t stride;
} lm_rows;

/* How integer sums end: lm_requantize, or for LM_STORE_REAL sum * scale + bias. The arrays are per column and padded to
 * whole vectors. `low` and `high` are stored values, seen as unsigned, or real ones.
 * A product or depthwise kernel that ends its own sums as bytes needs each scaled sum below LM_TAME_STEPS in size. */
typedef struct lm_finish {
    const float *scale, *bias;
    float low, high;
    lm_encoding to;
    bool is_swish; /* reals end as x * sigmoid(x) in place of the clamp: see `takes_swish` */
} lm_finish;

enum { LM_TAME_STEPS = 1 << 23 };

/* ---- Matrix products ---- */

/* A split product (avx2/split.h) multiplies bytes in a main part and remainders. No four main weights that meet add up
 * to more than LM_SPLIT_WEIGHT_SUM on either side of zero, and no two in a remainder to more than 128. */
enum { LM_SPLIT_WEIGHT_SUM = INT16_MAX / INT8_MAX, LM_SPLIT_COLUMNS = 8, LM_SPLIT_PARTS = 9 };

typedef struct lm_remainder {
    int32_t word, column;
    int8_t weights[4 * LM_SPLIT_COLUMNS];
} lm_remainder;

typedef struct lm_split {
    const lm_remainder *remainders, *remainders_end;
    const int32_t *main_sums; /* of each column's main weights, padded to whole vectors */
    int32_t zero;             /* of the activations */
    char *scratch;            /* LM_SPLIT_PARTS times lm_split_part_bytes of all the rows' bytes */
} lm_split;

static inline int64_t lm_split_part_bytes(int64_t bytes) {
    return (bytes / LM_VECTOR_BYTES + 3) * LM_VECTOR_BYTES;
}

/* Memory that will be wanted soon. */
typedef struct lm_upcoming {
    const char *next, *end;
} lm_upcoming;

/* Operands meet in 32-bit words: one float, or several integers whose products are summed. Word k of a row's tap t is
 * at row + tap[t] + 4k. Weights lie in panels of whole vectors of columns: see lm_panel_columns and lm_panel_offset. */
typedef struct lm_gemm {
    const int64_t *tap;
    int taps, words;
    const char *weights;
    const void *initial; /* a word per column that starts its sum, padded to whole vectors; NULL for zero */
    int columns;
    const int32_t *excess; /* NULL, or an integer per row to take from its sums */
    lm_rows addend; /* if it has data, floats to add to the sums, read in whole vectors and apart from `out`; not on a
                       tile unit */
    /* Float sums are clamped. Integer sums stay sums, modulo 2^32, unless there is a `scale`. They then end as bytes;
     * sums of bytes in registers may also end as reals. */
    lm_finish finish;
    lm_rows out;
    lm_split split;
    int64_t row_step;      /* between most rows and the next */
    lm_upcoming *upcoming; /* NULL, or what a kernel may fetch in place of its next weights, and advance */
    /* Floats that are not finite, or nearly so, cannot be paired. The caller sets the first, and `prepare` the second.
     */
    bool has_unpaired_weights, has_unpaired_rows;
} lm_gemm;

typedef struct lm_gemm_kernel {
    const char *name;
    lm_storage operand; /* of activations; weights are float32, int16 beside shorts, and int8 beside bytes */
    int panel_vectors, max_vectors, tile_rows;
    float macs_per_cycle; /* roughly, for choosing between methods */
    void (*run)(const lm_gemm *gemm, const char *const *row, int rows);
    int turn_bytes;    /* of one column's weights, before the next column takes its turn; a power of two */
    int word_multiple; /* of a tap's words; the extra ones are read, and meet zero weights */
    uint8_t flip;      /* of bytes */
    bool takes_swish;  /* so do the float Winograd outputs beside it */
    /* A tile unit reads this many lines, `row_step` apart, from any row, whether or not they are rows too. */
    int tile_lines;
    float cycles_per_vector; /* of sums, beyond what vector registers would take */
    /* For bfloat16 products: rewrites rows of floats in place, in blocks of LM_BFLOAT_BLOCK filled up with zeros. A
     * block, of weights too, is all its values' high parts and then their low parts (lm_split_float). */
    void (*to_bfloats)(lm_rows values, int64_t rows, int64_t columns);
    bool has_low_parts; /* otherwise each value is only rounded to its high part */
    /* NULL, or joins each row's taps in `to`, in the form that `run` takes, and points `row` there. `to` may be where a
     * single tap lies, and has room for either form. Columns are prepared as rows are. `run` then takes no `excess`. */
    void (*prepare)(lm_gemm *gemm, const char **row, int rows, lm_rows to);
    int64_t (*prepared_words)(int64_t words);
} lm_gemm_kernel;

/* For a paired product (zen5/kernels.c), a prepared row or column is three thirds, filled up with zeros; then the first
 * third times the second, negated; then, for floats, the factor that undoes its scaling. */
static inline int64_t lm_paired_third(int64_t words) {
    return (words + 2) / 3;
}

static inline int64_t lm_paired_words(int64_t words) {
    return 3 * lm_paired_third(words) + 2;
}

enum { LM_LEAST_PAIRED_WORDS = 24 };

enum { LM_BFLOAT_BLOCK = 32, LM_NARROW_COLUMNS = 24 };

/* A tap's weights are whole turns. */
static inline int64_t lm_tap_bytes(const lm_gemm_kernel *kernel, int64_t words) {
    return (4 * words + kernel->turn_bytes - 1) & -(int64_t)kernel->turn_bytes;
}

/* ---- Convolutions ---- */

enum { LM_MAX_DEPTHWISE_ROWS = 64, LM_MAX_ZIPPED_WORDS = 48 };

/* Channels last, on padded float input whose pixels may be read in whole vectors. Weights are, for each vector of
 * channels: the sums' start, a last addend, then a vector per tap. A `finish.scale` of NULL means plain floats. */
typedef struct lm_depthwise {
    const char *in;
    int64_t in_row, in_pixel;
    const char *ring_end; /* a row that would begin here or later lies `ring_bytes` earlier */
    int64_t ring_bytes;
    char *out;
    int64_t out_row, out_pixel;
    int rows, width, channels;
    int kernel_h, kernel_w, stride_h, stride_w, dilation_h, dilation_w;
    const char *weights;
    lm_finish finish;
    /* For bytes, which end as bytes. `merged` pixels without gaps count as one with that many times the channels. For
     * each vector of those channels, the weights are four vectors for each of the `weight_parts` that add up to them,
     * each kernel row and each word of four taps. Weights, scales and the sums' start are in the order of
     * lm_zipped_place.
     */
    int merged, weight_parts;
    const int32_t *initial;
    /* For depthwise_3x3, whose input need not be padded: `in` is then the first real pixel that is read, after `above`
     * rows and `before` columns, at most 1, of padding. `zeros` stands for the rows that are not there. */
    int above, before, in_rows, in_columns;
    const char *zeros;
} lm_depthwise;

/* Of a kernel row. Those of all the rows that a kernel spans are at most LM_MAX_ZIPPED_WORDS. */
static inline int lm_zipped_words(int kernel_w) {
    return (kernel_w + 3) / 4;
}

/* The 32-bit lane, counted through vectors of `lanes`, in which zipping leaves a channel. */
static inline int64_t lm_zipped_place(int64_t lanes, int64_t channel) {
    const int64_t at = channel % (4 * lanes);
    return channel - at + at % 16 / 4 * lanes + at / 16 * 4 + at % 4;
}

/* Along one side of a tile. With a stride of 2, five points come from the outer taps and four from the middle one. */
static inline int lm_winograd_points(int size, int stride) {
    return stride == 1 ? size + 2 : 2 * size + 1;
}

/* One row of tiles of Winograd's F(size, 3), for a size of 2 or 4; floats in tiles of 4 may have a stride of 2.
 * Channels are read and written in whole vectors. */
typedef struct lm_winograd {
    int size, stride, tiles, channels;
    int dilation; /* that many neighbouring tiles interleave, each taking pixels that far apart */
    char *image;
    int64_t image_row, image_pixel;
    char *points; /* a matrix for each point, with a row per tile */
    int64_t point_stride, tile_stride;
    const void *initial; /* these two are for the output, as in lm_gemm */
    lm_finish finish;
} lm_winograd;

typedef struct lm_winograd_kernel {
    void (*input)(const lm_winograd *row);  /* image to points */
    void (*output)(const lm_winograd *row); /* points to image */
} lm_winograd_kernel;

/* ---- Element-wise ---- */

typedef enum lm_unary {
    LM_UNARY_ABS,
    LM_UNARY_CLAMP, /* from alpha to beta */
    LM_UNARY_CUBE,
    LM_UNARY_ELU, /* of that alpha, times beta */
    LM_UNARY_ERF,
    LM_UNARY_EXP,
    LM_UNARY_FLOOR,
    LM_UNARY_GELU,
    LM_UNARY_GELU_TANH,
    LM_UNARY_HARD_SIGMOID, /* of slope alpha and offset beta */
    LM_UNARY_HARD_SWISH,
    LM_UNARY_LEAKY_RELU, /* of slope alpha */
    LM_UNARY_LOG,
    LM_UNARY_MISH,
    LM_UNARY_NEG,
    LM_UNARY_RECIPROCAL,
    LM_UNARY_ROUND,
    LM_UNARY_RSQRT,
    LM_UNARY_SIGMOID,
    LM_UNARY_SOFTPLUS,
    LM_UNARY_SQRT,
    LM_UNARY_SQUARE,
    LM_UNARY_SWISH, /* x * sigmoid(alpha * x) */
    LM_UNARY_TANH,
} lm_unary;

typedef enum lm_binary {
    LM_BINARY_ADD,
    LM_BINARY_DIV,
    LM_BINARY_EQUAL, /* comparisons give 1 or 0 */
    LM_BINARY_LESS,
    LM_BINARY_LESS_OR_EQUAL,
    LM_BINARY_KEPT_IF, /* a where b is not 0, and elsewhere -0, which changes no sum */
    LM_BINARY_KEPT_UNLESS,
    LM_BINARY_MAX,
    LM_BINARY_MIN,
    LM_BINARY_MUL,
    LM_BINARY_PRELU,
    LM_BINARY_SQUARED_DIFFERENCE,
    LM_BINARY_SUB,
} lm_binary;

/* Rows of floats, or one float that stands for all, with a stride of 0. */
typedef struct lm_floats {
    lm_rows rows;
    bool is_scalar;
} lm_floats;

/* Floats, or bytes to dequantise. Absent when it has no data. */
typedef struct lm_term {
    lm_rows rows;
    lm_encoding encoding;
    bool is_scalar; /* one float stands for all, and the stride is 0 */
} lm_term;

static inline bool lm_affine_can_store(lm_encoding to) {
    return to.storage == LM_STORE_REAL || (to.scale >= 0x1p-60f && to.scale <= 0x1p60f);
}

/* x * factor + addend, clamped, in an encoding that passes lm_affine_can_store. A NaN's byte is that of `low`. `x` is
 * not a scalar, and `factor` is not bytes. A real result may take the place of one that is real. */
typedef struct lm_affine {
    lm_term x, factor, addend;
    float low, high;
    lm_encoding to;
} lm_affine;

/* ---- Pools and lines ---- */

/* Sums of bytes, less their zero point, are int32. A maximum passes over NaNs. */
typedef enum lm_pool_op { LM_POOL_MAX, LM_POOL_MAX_BYTES, LM_POOL_SUM, LM_POOL_SUM_BYTES, LM_POOL_SUM_INTS } lm_pool_op;

/* Each result pools `taps` values, `step` apart. A float sum is scaled; a float result is clamped. */
typedef struct lm_pooling {
    lm_pool_op op;
    int64_t taps, step;
    uint8_t flip;
    int32_t zero;
    float scale, low, high;
} lm_pooling;

enum { LM_MAX_BLEND_TAPS = 8 };

/* Row r is the sum, in order, of weight[r * taps + t] times the floats at from + offset[r * taps + t]. Rows are read,
 * and written in order, in whole vectors. */
typedef struct lm_blend {
    const char *from;
    const int64_t *offset;
    const float *weight;
    int taps;
} lm_blend;

typedef enum lm_line_op {
    LM_LINE_SUM,           /* times alpha */
    LM_LINE_EXTREME,       /* the greatest for an alpha of 1 and the least for -1; a NaN beats every number */
    LM_LINE_EXTREME_PLACE, /* the first index of that, as a float */
    /* These give whole lines. */
    LM_LINE_SOFTMAX, /* of the line times alpha, which is positive */
    LM_LINE_LOG_SOFTMAX,
    LM_LINE_NORMALISE, /* with alpha added to the variance, then a scale and a bias for each place */
} lm_line_op;

enum { LM_LINE_GROUP = 16 };

/* Gives a line, or one value, for each line of floats. Its results are the same bits on every instruction set. */
typedef struct lm_line_function {
    lm_line_op op;
    int64_t length;
    float alpha;
    const float *scale, *bias;
} lm_line_function;

enum { LM_MAX_SCORE_BIASES = 2 };

/* Attention's weights are the softmax of each row of scores, times `scale`, plus the biases. */
typedef struct lm_scores {
    int64_t length;
    float scale;                       /* positive */
    lm_rows bias[LM_MAX_SCORE_BIASES]; /* those that are absent have no data, and come last */
    float *shares;                     /* gets the factor that each row still lacks; padded to whole vectors */
} lm_scores;

enum { LM_LEAST_INTERLEAVED = 16 };

typedef struct lm_kernels {
    const char *name;
    int lanes; /* 32-bit lanes in a vector */

    lm_gemm_kernel gemm_float, gemm_short;
    lm_gemm_kernel gemm_byte; /* `run` is NULL where bytes cannot be multiplied both exactly and faster than shorts */
    /* `run` may be NULL. Takes an even count of words in all, reads rows and writes sums in whole vectors, and knows
     * no `excess` or `finish`. */
    lm_gemm_kernel gemm_split;
    lm_gemm_kernel rounded_float;              /* to bfloat16; `run` may be NULL */
    lm_gemm_kernel narrow_float, narrow_byte;  /* `run` may be NULL; for at most LM_NARROW_COLUMNS, in half vectors */
    lm_gemm_kernel paired_float, paired_short; /* `run` is NULL where they gain nothing */
    lm_gemm_kernel tile_byte, tile_bfloat3, tile_bfloat; /* on a tile unit; `run` is NULL without one */
    void (*enter)(void), (*leave)(void); /* NULL, or called by each thread around its use of that unit */

    void (*finish)(const lm_finish *finish, lm_rows to, lm_rows sums, int64_t rows, int64_t columns);
    void (*depthwise)(const lm_depthwise *layer);
    /* May be NULL. For plain floats, an undilated 3x3 kernel and a stride of 1 or 2 each way. */
    void (*depthwise_3x3)(const lm_depthwise *layer);
    void (*byte_depthwise)(const lm_depthwise *layer); /* may be NULL; takes bytes as gemm_byte does */
    lm_winograd_kernel winograd_float, winograd_short;

    /* From LM_STORE_REAL or LM_STORE_BYTE. Between two quantised storages the values keep their scale. */
    void (*convert)(const lm_encoding *to_encoding, lm_rows to, const lm_encoding *from_encoding, lm_rows from,
                    int64_t rows, int64_t columns);
    /* Three planes of at least LM_LEAST_INTERLEAVED values to packed pixels. */
    void (*interleave_floats)(char *to, lm_rows planes, int64_t pixels);
    void (*interleave_bytes)(char *to, lm_rows planes, int64_t pixels);
    /* Elements of 1 or 4 bytes. The result has at least 16 bytes' worth of rows and a vector's worth of columns. */
    void (*transpose)(lm_rows to, lm_rows from, int64_t rows, int64_t columns, int64_t size);
    /* Widens `range`, a least and a greatest value, to hold the floats. NaNs are passed over. */
    void (*widen_range)(float range[2], lm_rows from, int64_t rows, int64_t columns);
    void (*lookup)(const uint8_t table[256], lm_rows to, lm_rows from, int64_t rows, int64_t columns);
    void (*unary)(lm_unary op, float alpha, float beta, lm_rows to, lm_rows from, int64_t rows, int64_t columns);
    void (*binary)(lm_binary op, lm_rows to, lm_floats a, lm_floats b, int64_t rows, int64_t columns);
    void (*affine)(const lm_affine *affine, lm_rows to, int64_t rows, int64_t columns);
    void (*from_halves)(float *to, const uint16_t *from, int64_t count);
    void (*to_halves)(uint16_t *to, const float *from, int64_t count);

    void (*pool)(const lm_pooling *pooling, lm_rows to, lm_rows from, int64_t rows, int64_t columns);
    void (*blend)(const lm_blend *blend, lm_rows to, int64_t rows, int64_t columns);
    /* Lines are rows of at least LM_LINE_GROUP, or columns, which are read and written in whole groups. */
    void (*along_rows)(const lm_line_function *function, lm_rows to, lm_rows from, int64_t rows);
    void (*down_columns)(const lm_line_function *function, lm_rows to, lm_rows from, int64_t columns);
    /* Of each column of up to 256 bytes, after flipping: the greatest and its first row. Writes whole vectors. */
    void (*greatest_bytes)(uint8_t flip, uint8_t *peaks, uint8_t *places, lm_rows from, int64_t rows, int64_t columns);
    /* In place, and in whole vectors. */
    void (*weigh_scores)(const lm_scores *how, lm_rows scores, int64_t rows);
    /* Each row by its own factor. Rows are read in whole vectors. */
    void (*scale_rows)(lm_rows to, lm_rows from, const float *factors, int64_t rows, int64_t columns);
} lm_kernels;

/* The width, in whole vectors, of the panel that begins where `remaining` columns are left. */
static inline int lm_panel_columns(const lm_gemm_kernel *kernel, int lanes, int remaining) {
    const int vectors = (remaining + lanes - 1) / lanes;
    if (vectors == kernel->max_vectors + 1) /* a panel of one vector would wait for its loads */
        return lanes * ((vectors + 1) / 2);
    return lanes * (vectors <= kernel->max_vectors ? vectors : kernel->panel_vectors);
}

/* Where byte `at` of a column's weights lies in a panel `width` columns wide. */
static inline int64_t lm_panel_offset(const lm_gemm_kernel *kernel, int64_t width, int64_t column, int64_t at) {
    const int64_t within = at & (kernel->turn_bytes - 1);
    return (at - within) * width + column * kernel->turn_bytes + within;
}

/* The best kernels that this machine runs, no higher than the instruction set named `cap` unless that is NULL. */
lamina_status lm_kernels_select(const char *cap, const lm_kernels **kernels);

/* The instruction sets that this build has kernels for, lowest first, then NULL. */
const char *lm_isa_name(int index);
