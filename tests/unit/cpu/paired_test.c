/* Paired products against plain ones, on rows and columns of every size that a float can have. */
#include "unit/cpu/checker.h"

enum { MOST_ROWS = 80 };

static bool is_real;
static int words;

/* A float line has a size of its own, and a few values that stand out. Shorts leave room for their sums. */
static void fill_line(char *line, bool is_row) {
    const float size = one_in(9) ? 0 : ldexpf(1, is_row ? draw(-60, 110) : draw(-40, 5));
    for (int i = 0; i < words && is_real; i++)
        ((float *)line)[i] = size * draw_float(is_row ? 0 : -1, 1) * (one_in(50) ? 30.0f : 1);
    for (int i = 0; i < 2 * words && !is_real; i++)
        ((int16_t *)line)[i] = (int16_t)(is_row ? draw_extreme(-17340, 17340) : draw_extreme(-12495, 12495));
    if (is_real && one_in(is_row ? 20 : 400))
        ((float *)line)[draw(0, words - 1)] = one_in(3) ? NAN : one_in(2) ? INFINITY : -INFINITY;
}

static char *new_lines(int count, bool are_rows, const char **line) {
    char *lines = guarded(4 * count * words);
    for (int i = 0; i < count; i++)
        fill_line((char *)(line[i] = lines + 4 * i * words), are_rows);
    return lines;
}

/* Gives whether some lines could not be paired. */
static bool pair_lines(const lm_gemm_kernel *kernel, lm_gemm *gemm, const char **line, int count) {
    const int64_t stride = lm_round_up(4 * lm_paired_words(words), LM_VECTOR_BYTES);
    char *paired = guarded(count * stride);
    memset(paired, 0, (size_t)(count * stride));
    gemm->has_unpaired_rows = false;
    kernel->prepare(gemm, line, count, (lm_rows){paired, stride});
    return gemm->has_unpaired_rows;
}

static const char *new_panels(const lm_gemm_kernel *kernel, const char **column, int columns) {
    const int64_t bytes = 4 * lm_paired_words(words);
    char *panels = guarded(lm_round_up(columns, checked->lanes) * bytes);
    for (int first = 0, width; first < columns; first += width) {
        width = lm_panel_columns(kernel, checked->lanes, columns - first);
        for (int c = first; c < lm_min(first + width, columns); c++)
            for (int64_t at = 0; at < bytes; at += 4) {
                const bool lacks_scale = is_real && at == bytes - 4 && isnan(*(const float *)(column[c] + at));
                memcpy(panels + first * bytes + lm_panel_offset(kernel, width, c - first, at),
                       lacks_scale ? (const char *)&(float){1} : column[c] + at, 4);
            }
    }
    return panels;
}

static void check_sum(const void *found, const void *row, const void *column) {
    double sum = 0, row_squares = 0, column_squares = 0;
    for (int i = 0; i < words * (is_real ? 1 : 2); i++) {
        const double a = is_real ? (double)((const float *)row)[i] : ((const int16_t *)row)[i];
        const double b = is_real ? (double)((const float *)column)[i] : ((const int16_t *)column)[i];
        sum += a * b;
        row_squares += a * a;
        column_squares += b * b;
    }
    if (!is_real) {
        require(*(const uint32_t *)found == (uint32_t)(int64_t)sum, "a sum is not %.0f", sum);
        return;
    }
    const double reach = sqrt(row_squares * column_squares);
    require((isfinite(reach) && reach > 1e38) || is_near(*(const float *)found, sum, 4e-6 * reach), "%.9g is not %.9g",
            *(const float *)found, sum);
}

static void product_round(void) {
    is_real = !one_in(3);
    const lm_gemm_kernel *kernel = is_real ? &checked->paired_float : &checked->paired_short;
    const int rows = draw(1, one_in(4) ? MOST_ROWS : 20), columns = draw(1, MOST_ROWS), taps = ONE_OF(1, 1, 2, 3);
    words = taps * draw((int)lm_ceil_div(LM_LEAST_PAIRED_WORDS, taps), 70);
    const char *row[MOST_ROWS], *column[MOST_ROWS];
    const char *left = new_lines(rows, true, row), *right = new_lines(columns, false, column);
    const int64_t tap[] = {0, 4 * words / taps, 8 * words / taps};
    lm_gemm gemm = {.tap = tap, .taps = taps, .words = words / taps, .columns = columns};
    gemm.finish.low = -(gemm.finish.high = INFINITY);
    gemm.has_unpaired_weights = pair_lines(kernel, &gemm, column, columns);
    gemm.weights = new_panels(kernel, column, columns);
    gemm.out = (lm_rows){guarded(4 * rows * columns), 4 * columns};
    pair_lines(kernel, &gemm, row, rows);
    kernel->run(&gemm, row, rows);
    for (int r = 0; r < rows; r++)
        for (int c = 0; c < columns; c++)
            check_sum(gemm.out.data + 4 * (r * columns + c), left + 4 * r * words, right + 4 * c * words);
}

TEST(paired_products) {
    assert_ok(lm_kernels_select(NULL, &checked));
    if (!checked->paired_float.run)
        skip();
    run_rounds(300, product_round);
}

int main(void) {
    const struct CMUnitTest tests[] = {CHECKER_TEST(paired_products)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
