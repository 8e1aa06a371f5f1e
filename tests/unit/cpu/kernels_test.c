/* Each micro-kernel against its scalar definition. */
#include <float.h>

#include "graph/functions.h"
#include "unit/cpu/checker.h"

#define KERNEL_TEST(name, rounds) \
    static void name##_round(void); \
    TEST(name) { \
        on_each_table(rounds, name##_round); \
    } \
    static void name##_round(void)

static void on_each_table(int rounds, void (*round)(void)) {
    const lm_kernels *tables[MAX_TABLES];
    for (int i = 0, count = runnable_tables(tables); i < count; i++) {
        checked = tables[i];
        run_rounds(rounds, round);
    }
}

/* Successive pairs of rounds take every length up to `most`. */
static int each_length(int most) {
    return 1 + checker_round / 2 % most;
}

static float draw_special(float low, float high) {
    static const float special[] = {0, -0.0f, 0.5f, -1.5f, 2.5f, 1e30f, -1e30f, INFINITY, -INFINITY, NAN};
    return one_in(8) ? special[draw(0, LM_COUNT(special) - 1)] : draw_float(low, high);
}

static float *guarded_floats(int64_t count, float (*source)(float, float), float low, float high) {
    float *values = guarded(4 * count);
    for (int64_t i = 0; i < count; i++)
        values[i] = source(low, high);
    return values;
}

static float bounded(double value, float low, float high) {
    return (float)(value < low ? low : value > high ? high : value);
}

/* Rows with a gap between them, and none after the last. */
typedef struct matrix {
    lm_rows at;
    int64_t rows, columns, size;
} matrix;

static matrix new_matrix(int64_t rows, int64_t columns, int64_t size) {
    const int64_t stride = (columns + ONE_OF(0, 0, 1, 19)) * size;
    return (matrix){{guarded((rows - 1) * stride + columns * size), stride}, rows, columns, size};
}

static void *element(const matrix *values, int64_t row, int64_t column) {
    return values->at.data + row * values->at.stride + column * values->size;
}

#define EACH_ELEMENT(values) \
    for (int r = 0; r < (values).rows; r++) \
        for (int c = 0; c < (values).columns; c++)

static void check_gaps(const matrix *values) {
    for (int r = 0; r < values->rows - 1; r++)
        for (const uint8_t *at = element(values, r, values->columns); at != element(values, r + 1, 0); at++)
            require(*at == UNTOUCHED, "it wrote past the end of row %d", r);
}

static lm_encoding draw_encoding(lm_storage storage) {
    if (storage == LM_STORE_REAL)
        return (lm_encoding){.scale = 1};
    return (lm_encoding){storage, storage == LM_STORE_BYTE && one_in(2) ? 0x80 : 0, draw_extreme(0, 255),
                         one_in(2) ? 1 : draw_float(0.01f, 0.1f)};
}

/* A real value, or a quantised one seen as unsigned. */
static double stored_value(const lm_encoding *encoding, const void *at) {
    switch (encoding->storage) {
    case LM_STORE_REAL: return *(const float *)at;
    case LM_STORE_BYTE: return *(const uint8_t *)at ^ encoding->flip;
    case LM_STORE_CENTRED_SHORT: return *(const int16_t *)at + encoding->zero;
    default: return *(const float *)at + (double)encoding->zero;
    }
}

static void check_element(const matrix *values, const lm_encoding *encoding, int r, int c, double expected,
                          double tolerance) {
    const double found = stored_value(encoding, element(values, r, c));
    require(is_near(found, expected, tolerance), "row %d, column %d is %.9g, not %.9g", r, c, found, expected);
}

/* Scales that are powers of two make ties. */
static lm_finish draw_finish(lm_storage storage, int64_t columns) {
    const int64_t padded = lm_round_up(columns, checked->lanes) + checked->lanes;
    float *scale = guarded_floats(padded, draw_float, 1e-4f, 1e-2f);
    for (int64_t c = 0; c < columns; c += 3)
        scale[c] = ldexpf(1, draw(-9, 2));
    lm_finish finish = {.scale = scale, .bias = guarded_floats(padded, draw_float, -1, 1), .high = 255};
    finish.to = draw_encoding(storage);
    if (one_in(2)) {
        finish.low = (float)draw(0, 100);
        finish.high = (float)draw(100, 255);
    } else if (finish.to.storage == LM_STORE_REAL) {
        finish.low = -(finish.high = INFINITY);
    }
    return finish;
}

static double finished(const lm_finish *finish, int column, int64_t sum) {
    if (finish->to.storage == LM_STORE_REAL)
        return bounded((float)sum * finish->scale[column] + finish->bias[column], finish->low, finish->high);
    return lm_requantize((float)sum, finish->scale[column], finish->to.zero, (int)finish->low, (int)finish->high);
}

/* ---- Matrix products ---- */

static void fill_operands(lm_storage storage, void *data, int64_t bytes) {
    for (int64_t i = 0; i < bytes / lm_storage_bytes(storage); i++)
        if (storage == LM_STORE_REAL)
            ((float *)data)[i] = draw_float(-1, 1);
        else if (storage == LM_STORE_BYTE)
            ((uint8_t *)data)[i] = (uint8_t)(one_in(2) ? draw(0, 255) : ONE_OF(0, 127, 128, 255));
        else
            ((int16_t *)data)[i] = (int16_t)draw_extreme(-INT16_MAX, INT16_MAX);
}

static double from_bfloat(const void *at) {
    const uint32_t bits = (uint32_t) * (const uint16_t *)at << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Of the values at byte `at` of a tap, and the weight that meets them in a panel `width` columns wide. */
static double product(const lm_gemm_kernel *kernel, const char *tap, int at, const char *weight, int width) {
    const void *a = tap + at, *b = weight;
    if (kernel->to_bfloats) {
        enum { HALF = 2 * LM_BFLOAT_BLOCK };
        if (at % (2 * HALF) < HALF)
            return from_bfloat(a) * from_bfloat(b);
        const double crossed =
            from_bfloat(a) * from_bfloat(weight - HALF * width) + from_bfloat(tap + at - HALF) * from_bfloat(b);
        return kernel->has_low_parts ? crossed : 0;
    }
    if (kernel->operand == LM_STORE_BYTE)
        return ((*(const uint8_t *)a ^ kernel->flip) - kernel->flip) * *(const int8_t *)b;
    if (kernel->operand == LM_STORE_CENTRED_SHORT)
        return *(const int16_t *)a * *(const int16_t *)b;
    return (double)*(const float *)a * *(const float *)b;
}

static double row_by_column(const lm_gemm_kernel *kernel, const lm_gemm *gemm, const char *row, int column) {
    const int size = kernel->to_bfloats ? 2 : (int)lm_storage_bytes(kernel->operand),
              run = (int)lm_tap_bytes(kernel, gemm->words);
    int first = 0, width;
    while (first + (width = lm_panel_columns(kernel, checked->lanes, gemm->columns - first)) <= column)
        first += width;
    const char *panel = gemm->weights + first * gemm->taps * run;
    double sum = 0;
    for (int at = 0; at < gemm->taps * run; at += size)
        if (at % run < 4 * gemm->words)
            sum += product(kernel, row + gemm->tap[at / run], at % run,
                           panel + lm_panel_offset(kernel, width, column - first, at), width);
    return sum;
}

static void *new_operands(const lm_gemm_kernel *kernel, int64_t bytes) {
    void *data = guarded(bytes);
    if (!kernel->to_bfloats)
        fill_operands(kernel->operand, data, bytes);
    for (int64_t i = 0; kernel->to_bfloats && i < bytes / 2; i++)
        ((uint16_t *)data)[i] = lm_float_to_bfloat(draw_float(-0.5f, 0.5f));
    return data;
}

/* The pixels of an image whose lines have a gap between them. */
static const char **new_rows(const lm_gemm_kernel *kernel, lm_gemm *gemm, int rows) {
    const int step = 4 * draw(1, 20), width = draw(1, 40);
    const int line = width * step + (one_in(2) ? step * draw(0, 3) : 4 * draw(0, 60));
    const int last = (rows - 1) / width * line + (rows - 1) % width * step;
    const int64_t reach = lm_max(kernel->tile_lines - 1, 0) * step + gemm->tap[gemm->taps - 1] + 4 * gemm->words;
    const char *input = new_operands(kernel, last + reach), **row = guarded(rows * (int64_t)sizeof *row);
    for (int r = 0; r < rows; r++)
        row[r] = input + r / width * line + r % width * step;
    gemm->row_step = step;
    return row;
}

/* Scales that keep the largest sums under LM_TAME_STEPS, and most within a byte. */
static lm_finish tame_finish(const lm_gemm_kernel *kernel, int columns) {
    lm_finish finish = draw_finish(LM_STORE_BYTE, columns);
    for (int c = 0; c < columns; c++)
        ((float *)finish.scale)[c] *= kernel->operand == LM_STORE_BYTE ? 0x1p-3f : 0x1p-17f;
    return finish;
}

static void check_gemm(const lm_gemm_kernel *kernel, int most_columns) {
    if (!kernel->run)
        return;
    const int rows = draw(1, 3 * kernel->tile_rows),
              columns = each_length(most_columns ? most_columns : 5 * checked->lanes + 3);
    const int padded = (int)lm_round_up(columns, checked->lanes);
    const int words = kernel->word_multiple * draw(1, kernel->tile_lines ? 2 : 13);
    const bool is_real = kernel->operand == LM_STORE_REAL, to_bytes = !is_real && one_in(2);
    const bool to_reals = kernel->operand == LM_STORE_BYTE && !kernel->tile_lines && !to_bytes && one_in(2);
    const matrix out = new_matrix(rows, columns, to_bytes ? 1 : 4);
    int64_t tap[3] = {0, 4 * draw(0, 40), 4 * draw(40, 80)};
    lm_gemm gemm = {.tap = tap, .taps = draw(1, 3), .words = words, .columns = columns, .out = out.at};
    gemm.finish = to_bytes   ? tame_finish(kernel, columns)
                  : to_reals ? draw_finish(LM_STORE_REAL, columns)
                             : (lm_finish){.low = one_in(2) ? -INFINITY : -1, .high = one_in(2) ? INFINITY : 0.5f};
    gemm.finish.is_swish = is_real && kernel->takes_swish && one_in(3);
    const char **row = new_rows(kernel, &gemm, rows);
    uint32_t *initial = guarded(4 * padded), *excess = guarded(4 * rows);
    fill_operands(kernel->operand, initial, 4 * padded);
    for (int c = 0; c < padded && to_bytes; c++)
        initial[c] = (uint32_t)draw(-9999, 9999);
    for (int r = 0; r < rows; r++)
        excess[r] = (uint32_t)(to_bytes ? draw(-9999, 9999) : draw_extreme(INT32_MIN, INT32_MAX));
    gemm.weights = new_operands(kernel, padded * gemm.taps * lm_tap_bytes(kernel, words));
    gemm.initial = one_in(4) ? NULL : initial;
    gemm.excess = is_real || one_in(2) ? NULL : (int32_t *)excess;
    float *addend =
        is_real && !kernel->tile_lines && one_in(2) ? guarded_floats(rows * padded, draw_float, -1, 1) : NULL;
    gemm.addend = (lm_rows){(char *)addend, 4 * padded};
    kernel->run(&gemm, row, rows);
    EACH_ELEMENT (out) {
        const double sum = row_by_column(kernel, &gemm, row[r], c);
        if (is_real) {
            const double biased =
                sum + (gemm.initial ? ((float *)initial)[c] : 0) + (addend ? addend[r * padded + c] : 0);
            check_element(&out, &(lm_encoding){0}, r, c,
                          gemm.finish.is_swish ? biased / (1 + exp(-biased))
                                               : bounded(biased, gemm.finish.low, gemm.finish.high),
                          1e-5);
            continue;
        }
        const uint32_t expected =
            (uint32_t)(int64_t)sum + (gemm.initial ? initial[c] : 0) - (gemm.excess ? excess[r] : 0);
        if (to_bytes || to_reals)
            check_element(&out, &gemm.finish.to, r, c, finished(&gemm.finish, c, (int32_t)expected), 0);
        else
            require(*(uint32_t *)element(&out, r, c) == expected, "row %d, column %d is not %u", r, c, expected);
    }
    check_gaps(&out);
}

KERNEL_TEST(products, 170) {
    check_gemm(&checked->gemm_float, 0);
    check_gemm(&checked->gemm_short, 0);
    check_gemm(&checked->gemm_byte, 0);
    check_gemm(&checked->narrow_float, LM_NARROW_COLUMNS);
    check_gemm(&checked->narrow_byte, LM_NARROW_COLUMNS);
}

KERNEL_TEST(tile_products, 170) {
    if (!checked->enter)
        return;
    checked->enter();
    check_gemm(&checked->tile_byte, 0);
    check_gemm(&checked->tile_bfloat3, 0);
    check_gemm(&checked->tile_bfloat, 0);
    checked->leave();
}

static void check_split(const lm_gemm_kernel *kernel) {
    if (!kernel->to_bfloats)
        return;
    const int rows = draw(1, 3), columns = each_length(100), padded = (int)lm_round_up(columns, LM_BFLOAT_BLOCK);
    float *values = guarded_floats(rows * padded, draw_special, -9, 9), before[3 * 128];
    values[0] = one_in(2) ? FLT_MAX : -FLT_MAX;
    memcpy(before, values, sizeof(float) * (size_t)(rows * padded));
    kernel->to_bfloats((lm_rows){(char *)values, 4 * padded}, rows, columns);
    for (int i = 0; i < rows * padded; i++) {
        const float value = i % padded < columns ? before[i] : 0;
        const uint16_t *found = (const uint16_t *)values + 2 * i - i % LM_BFLOAT_BLOCK;
        uint16_t high = lm_float_to_bfloat(value), low;
        if (kernel->has_low_parts) {
            lm_split_float(value, &high, &low);
            require(is_near(from_bfloat(found + LM_BFLOAT_BLOCK), from_bfloat(&low), 0) &&
                        is_near(from_bfloat(&high) + from_bfloat(&low), value, 0x1p-16 * fabsf(value)),
                    "the low part of %.9g is wrong", value);
        }
        require(is_near(from_bfloat(found), from_bfloat(&high), 0), "the high part of %.9g is wrong", value);
    }
}

KERNEL_TEST(splits, 200) {
    check_split(&checked->tile_bfloat3);
    check_split(&checked->tile_bfloat);
}

KERNEL_TEST(finishing, 800) {
    const matrix sums = new_matrix(draw(1, 5), each_length(133), 4);
    const lm_finish finish = draw_finish((lm_storage)draw(LM_STORE_REAL, LM_STORE_CENTRED_FLOAT), sums.columns);
    const matrix out = new_matrix(sums.rows, sums.columns, lm_storage_bytes(finish.to.storage));
    EACH_ELEMENT (sums)
        *(int32_t *)element(&sums, r, c) = one_in(8) ? draw_extreme(INT32_MIN, INT32_MAX) : draw(-9999, 9999);
    checked->finish(&finish, out.at, sums.at, out.rows, out.columns);
    EACH_ELEMENT (out)
        check_element(&out, &finish.to, r, c, finished(&finish, c, *(int32_t *)element(&sums, r, c)), 0);
    check_gaps(&out);
}

/* ---- Element-wise ---- */

static double converted(const lm_encoding *to, const lm_encoding *from, double value) {
    if (from->storage == LM_STORE_REAL)
        return to->storage == LM_STORE_REAL ? value : lm_quantize((float)value, to->scale, to->zero, 0, 255);
    return to->storage == LM_STORE_REAL ? lm_dequantize((int64_t)value, from->scale, from->zero) : value;
}

KERNEL_TEST(conversions, 1600) {
    const lm_encoding from = draw_encoding(one_in(2) ? LM_STORE_REAL : LM_STORE_BYTE);
    lm_encoding to = draw_encoding((lm_storage)draw(LM_STORE_REAL, LM_STORE_CENTRED_FLOAT));
    if (from.storage != LM_STORE_REAL && to.storage != LM_STORE_REAL)
        to = (lm_encoding){to.storage, to.flip, from.zero, from.scale};
    const matrix in = new_matrix(draw(1, 4), each_length(133), lm_storage_bytes(from.storage));
    const matrix out = new_matrix(in.rows, in.columns, lm_storage_bytes(to.storage));
    EACH_ELEMENT (in)
        if (from.storage == LM_STORE_REAL)
            *(float *)element(&in, r, c) = one_in(2) ? draw_special(-9, 9) : (float)draw(-600, 600) / 2 * to.scale;
        else
            *(uint8_t *)element(&in, r, c) = (uint8_t)draw_extreme(0, 255);
    checked->convert(&to, out.at, &from, in.at, in.rows, in.columns);
    EACH_ELEMENT (out)
        check_element(&out, &to, r, c, converted(&to, &from, stored_value(&from, element(&in, r, c))), 0);
    check_gaps(&out);
}

KERNEL_TEST(ranges, 200) {
    const matrix in = new_matrix(draw(1, 3), each_length(100), 4);
    float found[2] = {0, 0}, low = 0, high = 0;
    EACH_ELEMENT (in) {
        const float value = *(float *)element(&in, r, c) = one_in(5) ? NAN : draw_float(-9, 9);
        low = fminf(low, value);
        high = fmaxf(high, value);
    }
    checked->widen_range(found, in.at, in.rows, in.columns);
    require(found[0] == low && found[1] == high, "found %g to %g, not %g to %g", found[0], found[1], low, high);
}

KERNEL_TEST(lookups, 600) {
    const int count = each_length(300);
    uint8_t *table = guarded(256), *from = guarded(count), *to = one_in(3) ? from : guarded(count), index[300];
    for (int i = 0; i < 256; i++)
        table[i] = (uint8_t)draw(0, 255);
    for (int i = 0; i < count; i++)
        from[i] = index[i] = (uint8_t)draw(0, 255);
    const int rows = count % 3 ? 1 : 3, columns = count / rows;
    checked->lookup(table, (lm_rows){(char *)to, columns}, (lm_rows){(char *)from, columns}, rows, columns);
    for (int i = 0; i < count; i++)
        require(to[i] == table[index[i]], "byte %d of %d is wrong", i, count);
}

static double unary_of(lm_unary op, float alpha, float beta, double x) {
    switch (op) {
    case LM_UNARY_ABS: return fabs(x);
    case LM_UNARY_CLAMP: return bounded(x, alpha, beta);
    case LM_UNARY_CUBE: return x * x * x;
    case LM_UNARY_ELU: return beta * (x > 0 ? x : alpha * expm1(x));
    case LM_UNARY_FLOOR: return floor(x);
    case LM_UNARY_LOG: return log(x);
    case LM_UNARY_ROUND: return rint(x);
    case LM_UNARY_SOFTPLUS: return x > 40 ? x : log1p(exp(x));
    case LM_UNARY_ERF: return erf(x);
    case LM_UNARY_EXP: return exp(x);
    case LM_UNARY_GELU: return x * 0.5 * erfc(-x * M_SQRT1_2);
    case LM_UNARY_GELU_TANH: return x * 0.5 * (1 + tanh(sqrt(M_2_PI) * (x + 0.044715 * x * x * x)));
    case LM_UNARY_HARD_SIGMOID: return bounded(x * alpha + beta, 0, 1);
    case LM_UNARY_HARD_SWISH: return x * bounded(x / 6 + 0.5, 0, 1);
    case LM_UNARY_LEAKY_RELU: return x < 0 ? x * alpha : x;
    case LM_UNARY_MISH: return x * tanh(log1p(exp(x)));
    case LM_UNARY_NEG: return -x;
    case LM_UNARY_RECIPROCAL: return 1 / x;
    case LM_UNARY_RSQRT: return 1 / sqrt(x);
    case LM_UNARY_SIGMOID: return lm_sigmoid(x);
    case LM_UNARY_SQRT: return sqrt(x);
    case LM_UNARY_SQUARE: return x * x;
    case LM_UNARY_SWISH: return x * lm_sigmoid(alpha * x);
    default: return tanh(x);
    }
}

KERNEL_TEST(unary_functions, 140) {
    const int count = each_length(70);
    const float reach = one_in(2) ? 1 : 12, alpha = draw_float(0.1f, 0.5f), beta = draw_float(0.5f, 1);
    float *from = guarded_floats(count, draw_special, -reach, reach), *to = guarded(4 * count);
    for (lm_unary op = 0; op <= LM_UNARY_TANH; op++) {
        checked->unary(op, alpha, beta, (lm_rows){(char *)to, 0}, (lm_rows){(char *)from, 0}, 1, count);
        for (int i = 0; i < count; i++) {
            const float expected = (float)unary_of(op, alpha, beta, from[i]);
            require(is_near(to[i], expected, 2e-6 * fabsf(expected) + 3e-7), "function %d of %.9g is %.9g, not %.9g",
                    op, from[i], to[i], expected);
        }
    }
}

static float binary_of(lm_binary op, float a, float b) {
    switch (op) {
    case LM_BINARY_ADD: return a + b;
    case LM_BINARY_DIV: return a / b;
    case LM_BINARY_EQUAL: return a == b;
    case LM_BINARY_LESS: return a < b;
    case LM_BINARY_LESS_OR_EQUAL: return a <= b;
    case LM_BINARY_KEPT_IF: return b != 0 ? a : 0;
    case LM_BINARY_KEPT_UNLESS: return b != 0 ? 0 : a;
    case LM_BINARY_MAX: return isunordered(a, b) ? NAN : fmaxf(a, b);
    case LM_BINARY_MIN: return isunordered(a, b) ? NAN : fminf(a, b);
    case LM_BINARY_MUL: return a * b;
    case LM_BINARY_PRELU: return a < 0 ? a * b : a;
    case LM_BINARY_SQUARED_DIFFERENCE: return (a - b) * (a - b);
    default: return a - b;
    }
}

KERNEL_TEST(binary_functions, 140) {
    const int rows = draw(1, 3), columns = each_length(70), count = rows * columns, scalar = draw(0, 3);
    const float *a = guarded_floats(scalar == 1 ? 1 : count, draw_special, -9, 9);
    const float *b = guarded_floats(scalar == 2 ? 1 : count, draw_special, -9, 9);
    const lm_floats left = {{(char *)a, scalar == 1 ? 0 : 4 * columns}, scalar == 1};
    const lm_floats right = {{(char *)b, scalar == 2 ? 0 : 4 * columns}, scalar == 2};
    float *to = guarded(4 * count);
    for (lm_binary op = 0; op <= LM_BINARY_SUB; op++) {
        checked->binary(op, (lm_rows){(char *)to, 4 * columns}, left, right, rows, columns);
        for (int i = 0; i < count; i++) {
            const float x = a[left.is_scalar ? 0 : i], y = b[right.is_scalar ? 0 : i];
            require(is_near(to[i], binary_of(op, x, y), 0), "function %d of %.9g and %.9g is %.9g", op, x, y, to[i]);
        }
    }
}

static lm_term draw_term(int rows, int columns, bool may_be_bytes, bool may_be_scalar) {
    if (may_be_bytes && one_in(2)) {
        uint8_t *bytes = guarded(rows * columns);
        for (int i = 0; i < rows * columns; i++)
            bytes[i] = (uint8_t)draw_extreme(0, 255);
        const lm_encoding encoding = {LM_STORE_BYTE, (uint8_t)ONE_OF(0, 0x80), draw(0, 255), draw_float(0.01f, 0.1f)};
        return (lm_term){{(char *)bytes, columns}, encoding, false};
    }
    const bool is_scalar = may_be_scalar && one_in(3);
    const float *reals = guarded_floats(is_scalar ? 1 : rows * columns, draw_special, -9, 9);
    return (lm_term){{(char *)reals, is_scalar ? 0 : 4 * columns}, .is_scalar = is_scalar};
}

static float term_at(const lm_term *term, int i, float absent) {
    const lm_encoding *from = &term->encoding;
    if (from->storage == LM_STORE_BYTE)
        return lm_dequantize((uint8_t)term->rows.data[i] ^ from->flip, from->scale, from->zero);
    return term->rows.data ? ((const float *)term->rows.data)[term->is_scalar ? 0 : i] : absent;
}

/* Quotients next to a half are where a reciprocal would round otherwise than a division. */
static void put_near_ties(float *reals, int count, float scale) {
    for (int i = 0; i < count; i++)
        reals[i] = nextafterf(((float)draw(-255, 255) + 0.5f) * scale, (float)ONE_OF(-99, 99)) *
                   (1 + 0x1p-23f * (float)draw(-1, 1));
}

KERNEL_TEST(affine_functions, 700) {
    const int rows = draw(1, 3), columns = each_length(140), size = ONE_OF(1, 4);
    lm_affine how = {draw_term(rows, columns, true, false), .low = one_in(2) ? -INFINITY : draw_float(-9, 1),
                     .high = one_in(2) ? INFINITY : draw_float(1, 9)};
    how.factor = one_in(2) ? draw_term(rows, columns, false, true) : how.factor;
    how.addend = one_in(2) ? draw_term(rows, columns, true, true) : how.addend;
    if (size == 1)
        how.to = (lm_encoding){LM_STORE_BYTE, (uint8_t)ONE_OF(0, 0x80), draw(0, 255), draw_float(0.01f, 0.2f)};
    if (size == 1 && how.x.encoding.storage == LM_STORE_REAL && one_in(2))
        put_near_ties((float *)how.x.rows.data, rows * columns, how.to.scale);
    char *to = guarded(rows * columns * size);
    lm_affine given = how;
    if (size == 4 && how.x.encoding.storage == LM_STORE_REAL && one_in(2))
        given.x.rows.data = memcpy(to, how.x.rows.data, (size_t)(rows * columns * size));
    checked->affine(&given, (lm_rows){to, columns * size}, rows, columns);
    for (int i = 0; i < rows * columns; i++) {
        const float sum = term_at(&how.x, i, 0) * term_at(&how.factor, i, 1) + term_at(&how.addend, i, 0);
        const float real = isnan(sum) && size == 4 ? sum : lm_clampf(sum, how.low, how.high);
        const float expected = size == 4 ? real : (float)lm_quantize(real, how.to.scale, how.to.zero, 0, 255);
        const float found = size == 4 ? ((float *)to)[i] : (float)((uint8_t)to[i] ^ how.to.flip);
        require(is_near(found, expected, 0), "%.9g became %.9g, not %.9g", sum, found, expected);
    }
}

KERNEL_TEST(transpositions, 200) {
    const int size = ONE_OF(1, 4);
    const matrix out = new_matrix(16 / size + draw(0, 70), 4 * checked->lanes / size - 1 + each_length(70), size);
    const matrix in = new_matrix(out.columns, out.rows, size);
    EACH_ELEMENT (in)
        memcpy(element(&in, r, c), &(int){draw(0, 1 << 30)}, (size_t)size);
    checked->transpose(out.at, in.at, out.rows, out.columns, size);
    EACH_ELEMENT (out)
        require(!memcmp(element(&out, r, c), element(&in, c, r), (size_t)size), "row %d, column %d is wrong", r, c);
    check_gaps(&out);
}

KERNEL_TEST(attention_weights, 140) {
    const int rows = draw(1, 20), length = each_length(70), padded = (int)lm_round_up(length, checked->lanes);
    float *scores = guarded_floats(rows * padded, draw_float, -9, 9);
    lm_scores how = {length, draw_float(0.1f, 2), .shares = guarded(4 * lm_round_up(rows, checked->lanes))};
    for (int i = 0, count = draw(0, LM_MAX_SCORE_BIASES); i < count; i++)
        how.bias[i] = (lm_rows){(char *)guarded_floats(rows * length, draw_float, -3, 3), 4 * length};
    const matrix out = new_matrix(rows, length, 4);
    double power[20][70], total[20] = {0};
    EACH_ELEMENT (out) {
        double score = (double)scores[r * padded + c] * how.scale;
        for (int i = 0; i < LM_MAX_SCORE_BIASES && how.bias[i].data; i++)
            score += ((float *)how.bias[i].data)[r * length + c];
        total[r] += power[r][c] = exp(score);
    }
    const lm_rows weights = {(char *)scores, 4 * padded};
    checked->weigh_scores(&how, weights, rows);
    checked->scale_rows(out.at, weights, how.shares, rows, length);
    EACH_ELEMENT (out)
        check_element(&out, &(lm_encoding){0}, r, c, power[r][c] / total[r], 1e-5 * power[r][c] / total[r]);
    check_gaps(&out);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CHECKER_TEST(products),         CHECKER_TEST(tile_products),   CHECKER_TEST(splits),
        CHECKER_TEST(finishing),        CHECKER_TEST(conversions),     CHECKER_TEST(ranges),
        CHECKER_TEST(lookups),          CHECKER_TEST(unary_functions), CHECKER_TEST(binary_functions),
        CHECKER_TEST(affine_functions), CHECKER_TEST(transpositions),  CHECKER_TEST(attention_weights),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
