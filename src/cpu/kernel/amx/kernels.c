/* Matrix products on AMX: Sapphire Rapids and later. Every tile is 16 lines of 64 bytes. Tiles 0 to 3 hold the sums of
 * 32 rows by 32 columns, 4 and 5 the rows' words, and 6 and 7 the weights. */
#include "cpu/kernel/avx512/primitives.h"
#include "cpu/kernel/levels.h"
#include "cpu/kernel/template/requantise.h"

enum { LINES = 16, ALL_LINES = (1 << LINES) - 1, MAX_ROW_TILES = 40, MAX_PREFETCHES = 16 };

typedef enum product { BYTES, BFLOATS, SPLIT_FLOATS } product;

/* GCC's tile intrinsics do not declare the memory that they touch. */
#define MEMORY_BARRIER(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

static void enter(void) {
    static const _Alignas(LM_CACHE_LINE) struct {
        uint8_t palette, start_line, reserved[14];
        uint16_t line_bytes[16];
        uint8_t lines[16];
    } shapes = {
        .palette = 1, .line_bytes = {64, 64, 64, 64, 64, 64, 64, 64}, .lines = {16, 16, 16, 16, 16, 16, 16, 16}};
    const void *whole = &shapes;
    __asm__ volatile("" : "+r"(whole) : : "memory"); /* or GCC may keep only the eight bytes that it thinks are read */
    _tile_loadconfig(whole);
}

/* A thread that holds tiles is slower to switch, and keeps its core from deep sleep. */
static void leave(void) {
    _tile_release();
}

/* Sixteen evenly spaced lines, of which some are consecutive rows of the product. */
typedef struct row_tile {
    const char *first;
    char *out;
    const int32_t *excess;
    unsigned lines; /* a bit for each that is a row */
} row_tile;

/* Covers rows from `*next` on, and gives the number of tiles. */
static int cover_rows(const lm_gemm *gemm, const char *const *row, int rows, int *next, row_tile tiles[MAX_ROW_TILES]) {
    const int64_t step = gemm->row_step;
    int count = 0, r = *next;
    while (r < rows && count < MAX_ROW_TILES) {
        row_tile tile = {row[r], gemm->out.data + r * gemm->out.stride, gemm->excess ? gemm->excess + r : NULL, 0};
        const char *at = tile.first;
        for (unsigned line = 1; line <= ALL_LINES && r < rows; line *= 2, at += step)
            if (row[r] == at) {
                tile.lines |= line;
                r++;
            }
        tiles[count++] = tile;
    }
    *next = r;
    return count;
}

typedef struct panel {
    const lm_gemm *gemm;
    vbounds bounds;
    const char *weights, *initial;
    int64_t column, columns; /* its first, and how many are left from there */
    const char *ahead;       /* the next panel's weights, fetched a little during each step */
    int prefetches;
    vfloat held[2][2][LINES]; /* sums that cannot go straight to their place */
} panel;

#define MULTIPLY(kind, sums, words, weights) \
    do { \
        if ((kind) == BYTES) \
            _tile_dpbusd(sums, words, weights); \
        else \
            _tile_dpbf16ps(sums, words, weights); \
    } while (0)

/* One step of 16 words. Either operand stays as it is unless asked for; each is loaded as late as can be. */
INLINE void multiply_step(product kind, int height, int width, const char *upper, const char *lower, int64_t row_step,
                          bool new_words, const char *weights, bool new_weights) {
    if (new_words)
        _tile_loadd(4, upper, row_step);
    if (new_weights)
        _tile_loadd(6, weights, width * VECTOR);
    MULTIPLY(kind, 0, 4, 6);
    if (width == 2) {
        if (new_weights)
            _tile_loadd(7, weights + VECTOR, 2 * VECTOR);
        MULTIPLY(kind, 1, 4, 7);
    }
    if (height == 2) {
        if (new_words)
            _tile_loadd(5, lower, row_step);
        MULTIPLY(kind, 2, 5, 6);
        if (width == 2)
            MULTIPLY(kind, 3, 5, 7);
    }
}

INLINE void multiply(product kind, int height, int width, panel *work, const row_tile *tile) {
    const lm_gemm *gemm = work->gemm;
    const int64_t row_step = gemm->row_step, step_bytes = kind == BYTES ? VECTOR : 2 * VECTOR;
    const int64_t weight_step = (int64_t)width * LINES * VECTOR, run_bytes = 4 * (int64_t)gemm->words;
    const char *weights = work->weights, *ahead = work->ahead;
    const int prefetches = work->prefetches;
    MEMORY_BARRIER(weights);
    _tile_loadd(0, work->initial, 0); /* a stride of zero repeats the line */
    if (width == 2)
        _tile_loadd(1, work->initial + VECTOR, 0);
    if (height == 2)
        _tile_loadd(2, work->initial, 0);
    if (height == 2 && width == 2)
        _tile_loadd(3, work->initial + VECTOR, 0);
    for (const int64_t *tap = gemm->tap; tap < gemm->tap + gemm->taps; tap++) {
        const char *upper = tile[0].first + *tap, *lower = tile[height - 1].first + *tap;
        for (int64_t at = 0; at < run_bytes; at += step_bytes, weights += step_bytes / VECTOR * weight_step) {
            if (kind == SPLIT_FLOATS) /* low x high; then high x high; then high x low */
                multiply_step(kind, height, width, upper + at + VECTOR, lower + at + VECTOR, row_step, true, weights,
                              true);
            multiply_step(kind, height, width, upper + at, lower + at, row_step, true, weights, kind != SPLIT_FLOATS);
            if (kind == SPLIT_FLOATS)
                multiply_step(kind, height, width, upper, lower, row_step, false, weights + weight_step, true);
            for (int i = 0; i < prefetches; i++, ahead += LM_CACHE_LINE)
                __builtin_prefetch(ahead, 0, 2);
        }
    }
    work->ahead = ahead;
}

INLINE bool goes_straight(product kind, const panel *work, const row_tile *tile, int vector) {
    return kind == BYTES && !work->gemm->finish.scale && !tile->excess && tile->lines == ALL_LINES &&
           work->columns >= (vector + 1) * (int64_t)LANES;
}

#define STORE_SUMS(sums, down, across) \
    do { \
        const bool straight = goes_straight(kind, work, tile + (down), across); \
        void *to = straight ? tile[down].out + 4 * work->column + (across)*VECTOR : (char *)work->held[down][across]; \
        _tile_stored(sums, to, straight ? work->gemm->out.stride : VECTOR); \
        MEMORY_BARRIER(to); \
    } while (0)

INLINE void store_sums(product kind, int height, int width, panel *work, const row_tile *tile) {
    MEMORY_BARRIER(work);
    STORE_SUMS(0, 0, 0);
    if (width == 2)
        STORE_SUMS(1, 0, 1);
    if (height == 2)
        STORE_SUMS(2, 1, 0);
    if (height == 2 && width == 2)
        STORE_SUMS(3, 1, 1);
}

INLINE vint less_excess(const row_tile *tile, int64_t row, vfloat sums) {
    return (vint)(tile->excess ? (vuint)sums - (vuint)v_broadcast(tile->excess + row) : (vuint)sums);
}

/* Rows go in twos or fours, unless the tile has lines that are no rows. */
INLINE void deliver_bytes(int together, int width, const panel *work, const row_tile *tile,
                          const vfloat (*held)[LINES]) {
    const float *scales = work->gemm->finish.scale + work->column;
    const vfloat scale[] = {v_load(scales), v_load(scales + (int64_t)(width - 1) * LANES)};
    const int64_t missing = lm_max((int64_t)width * LANES - work->columns, 0);
    lm_rows out = {tile->out + work->column, work->gemm->out.stride};
    unsigned lines = tile->lines;
    for (int64_t row = 0; lines; row += together, out.data += together * out.stride) {
        const int line = __builtin_ctz(lines);
        lines &= ~(((1U << together) - 1) << line);
        vint value[QUAD];
        LM_UNROLL
        for (int i = 0; i < QUAD; i++) {
            const int down = i / width % together;
            value[i] = v_requantise(&work->bounds, less_excess(tile, row + down, held[i % width][line + down]),
                                    scale[i % width]);
        }
        store_quad(&work->bounds, value, together, width, missing, out);
    }
}

INLINE void deliver_sums(product kind, const panel *work, const row_tile *tile, int across, const vfloat held[LINES]) {
    const vfloat low = v_splat(work->gemm->finish.low), high = v_splat(work->gemm->finish.high);
    const int64_t stride = work->gemm->out.stride, bytes = 4 * lm_min(LANES, work->columns - (int64_t)across * LANES);
    char *out = tile->out + 4 * work->column + (int64_t)across * VECTOR;
    int64_t row = 0;
    for (unsigned lines = tile->lines; lines; lines &= lines - 1, out += stride, row++) {
        const vfloat sums = held[__builtin_ctz(lines)];
        v_store_masked(out, kind == BYTES ? (vfloat)less_excess(tile, row, sums) : v_clamp(sums, low, high), bytes);
    }
}

INLINE void deliver_held(product kind, int height, int width, const panel *work, const row_tile *tile) {
    for (int down = 0; down < height; down++, tile++) {
        if (kind == BYTES && work->gemm->finish.scale && tile->lines == ALL_LINES)
            deliver_bytes(QUAD / width, width, work, tile, work->held[down]);
        else if (kind == BYTES && work->gemm->finish.scale)
            deliver_bytes(1, width, work, tile, work->held[down]);
        else
            for (int across = 0; across < width; across++)
                if (!goes_straight(kind, work, tile, across))
                    deliver_sums(kind, work, tile, across, work->held[down][across]);
    }
}

/* Held sums are delivered while the next ones are being multiplied. */
INLINE void multiply_panel(product kind, int width, panel *work, const row_tile *tiles, int count) {
    for (int i = 0; i < count; i += 2) {
        const int height = i + 1 < count ? 2 : 1;
        if (height == 2)
            multiply(kind, 2, width, work, tiles + i);
        else
            multiply(kind, 1, width, work, tiles + i);
        if (i)
            deliver_held(kind, 2, width, work, tiles + i - 2);
        store_sums(kind, height, width, work, tiles + i);
    }
    deliver_held(kind, 2 - count % 2, width, work, tiles + (count - 1) / 2 * 2);
}

INLINE void multiply_rows(product kind, const lm_gemm *gemm, const char *const *row, int rows) {
    static const vfloat zeros[2];
    const int64_t column_bytes = 4 * (int64_t)gemm->taps * gemm->words;
    const int step_lines = kind == BYTES ? 2 * LINES : 4 * LINES; /* of a whole panel's weights */
    row_tile tiles[MAX_ROW_TILES];
    panel work;
    work.gemm = gemm;
    work.bounds = kind == BYTES && gemm->finish.scale ? v_bounds(&gemm->finish) : (vbounds){0};
    for (int next = 0; next < rows;) {
        const int count = cover_rows(gemm, row, rows, &next, tiles);
        work.prefetches = kind == BFLOATS ? 0 : (int)lm_min(MAX_PREFETCHES, step_lines / lm_ceil_div(count, 2));
        for (int64_t column = 0; column < gemm->columns; column += 2 * LANES) {
            work.weights = gemm->weights + column * column_bytes;
            work.ahead = work.weights + 2 * LANES * column_bytes;
            work.initial = gemm->initial ? (const char *)gemm->initial + 4 * column : (const char *)zeros;
            work.column = column;
            work.columns = gemm->columns - column;
            if (work.columns > LANES)
                multiply_panel(kind, 2, &work, tiles, count);
            else
                multiply_panel(kind, 1, &work, tiles, count);
        }
    }
}

static void tile_byte(const lm_gemm *gemm, const char *const *row, int rows) {
    multiply_rows(BYTES, gemm, row, rows);
}

static void tile_bfloat3(const lm_gemm *gemm, const char *const *row, int rows) {
    multiply_rows(SPLIT_FLOATS, gemm, row, rows);
}

static void tile_bfloat(const lm_gemm *gemm, const char *const *row, int rows) {
    multiply_rows(BFLOATS, gemm, row, rows);
}

/* lm_split_float's high part. */
INLINE vfloat high_part(vfloat value) {
    const vint magnitude = (vint)value & INT32_MAX;
    const vuint rounded = (vuint)value + (vuint)((magnitude < 0x7f000000) & 0x8000);
    return (vfloat)(rounded & 0xffff0000 & (vuint)(magnitude < 0x7f800000));
}

INLINE vfloat to_bfloats(vfloat first, vfloat second) {
    return (vfloat)_mm512_cvtne2ps_pbh(second, first);
}

INLINE void split_block(bool has_low_parts, char *block, vfloat first, vfloat second) {
    if (!has_low_parts) {
        v_store(block, to_bfloats(first, second));
        return;
    }
    const vfloat first_high = high_part(first), second_high = high_part(second);
    v_store(block, to_bfloats(first_high, second_high));
    v_store(block + VECTOR, to_bfloats(first - first_high, second - second_high));
}

INLINE void split_rows(bool has_low_parts, lm_rows values, int64_t rows, int64_t columns) {
    const int64_t rest = 4 * (columns % LM_BFLOAT_BLOCK), whole = 4 * columns - rest;
    for (int64_t row = 0; row < rows; row++, values.data += values.stride) {
        char *block = values.data;
        for (; block < values.data + whole; block += 2 * VECTOR)
            split_block(has_low_parts, block, v_load(block), v_load(block + VECTOR));
        if (rest)
            split_block(has_low_parts, block, v_load_masked(block, lm_min(rest, VECTOR)),
                        v_load_masked(block + VECTOR, rest - VECTOR));
    }
}

static void split_floats(lm_rows values, int64_t rows, int64_t columns) {
    split_rows(true, values, rows, columns);
}

static void round_to_bfloats(lm_rows values, int64_t rows, int64_t columns) {
    split_rows(false, values, rows, columns);
}

#define TILE_KERNEL \
    .name = "amx", .panel_vectors = 2, .max_vectors = 2, .tile_rows = 2 * LINES, .turn_bytes = 4, .tile_lines = LINES

/* The rates are about half of the unit's peak, which it reaches only with both operands in the first cache and the
 * core's other thread idle. */
void lm_add_amx(lm_kernels *kernels) {
    kernels->rounded_float.run = NULL; /* on these cores it is no faster than floats */
    kernels->enter = enter;
    kernels->leave = leave;
    kernels->tile_byte = (lm_gemm_kernel){TILE_KERNEL,           .operand = LM_STORE_BYTE, .word_multiple = LINES,
                                          .macs_per_cycle = 500, .cycles_per_vector = 2,   .run = tile_byte};
    kernels->tile_bfloat3 = (lm_gemm_kernel){
        TILE_KERNEL,         .word_multiple = LM_BFLOAT_BLOCK, .macs_per_cycle = 90, .cycles_per_vector = 6,
        .run = tile_bfloat3, .to_bfloats = split_floats,       .has_low_parts = true};
    kernels->tile_bfloat = (lm_gemm_kernel){TILE_KERNEL,           .word_multiple = LM_BFLOAT_BLOCK,
                                            .macs_per_cycle = 250, .cycles_per_vector = 4,
                                            .run = tile_bfloat,    .to_bfloats = round_to_bfloats};
}
