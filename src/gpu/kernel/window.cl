/* Depthwise convolutions and pools. A thread makes ROWS x COLUMNS pixels of WIDTH channels, and reads each input that
 * they share once. Neighbouring threads take neighbouring channels. */
#define VECTORS (N / WIDTH)
#define TILES_X CEILING(OUT_X, COLUMNS)
#define TILES_Y CEILING(OUT_Y, ROWS)
/* A dilated axis has tiles of one. */
#define SPAN_Y ((ROWS - 1) * STRIDE_Y + KERNEL_Y)
#define SPAN_X ((COLUMNS - 1) * STRIDE_X + KERNEL_X)

#if IS_SMALL
#define EACH_TAP EACH
#else
#define EACH_TAP(i, count) for (int i = 0; i < (count); i++)
#endif

/* How many of a window's taps lie from `first` up to `end`. */
DEVICE int taps_within(const int start, const int taps, const int dilation, const int first, const int end) {
    const int skipped = CEILING(max(first - start, 0), dilation), reached = CEILING(max(end - start, 0), dilation);
    return min(reached, taps) - min(skipped, taps);
}

KERNEL(PARAMETERS) {
    const int index = GROUP * THREADS + THREAD;
    if (index >= ITEMS * TILES_Y * TILES_X * VECTORS)
        return;
    const int c = PLACE(index, 1, VECTORS) * WIDTH, left = PLACE(index, VECTORS, TILES_X) * COLUMNS;
    const int top = PLACE(index, VECTORS * TILES_X, TILES_Y) * ROWS, item = OVER(index, VECTORS * TILES_X * TILES_Y);
    const float nothing = TAKES_MAXIMUM ? -ENDLESS : 0.0f;
    float sums[ROWS][COLUMNS][WIDTH];
    EACH(r, ROWS) EACH(t, COLUMNS) EACH(i, WIDTH) sums[r][t][i] = nothing;

    EACH_TAP(down, SPAN_Y) EACH_TAP(along, SPAN_X) {
        const int y = top * STRIDE_Y - PAD_Y + down * DILATION_Y, x = left * STRIDE_X - PAD_X + along * DILATION_X;
        float pixel[WIDTH];
        if (WITHIN(y, IN_Y) && WITHIN(x, IN_X))
            READ(input, WIDTH, pixel, AT(input, item, c) + y * STEP_Y + x * STEP_X);
        else
            EACH(i, WIDTH) pixel[i] = nothing;
        EACH(r, ROWS) EACH(t, COLUMNS) {
            const int tap_y = down - r * STRIDE_Y, tap_x = along - t * STRIDE_X;
            if (WITHIN(tap_y, KERNEL_Y) && WITHIN(tap_x, KERNEL_X)) {
#if HAS_WEIGHTS
                float weight[WIDTH];
                read_weights(WIDTH, weight, (tap_y * KERNEL_X + tap_x) * PADDED_N + c);
                EACH(i, WIDTH) sums[r][t][i] += pixel[i] * weight[i];
#else
                EACH(i, WIDTH) sums[r][t][i] = TAKES_MAXIMUM ? fmax(sums[r][t][i], pixel[i]) : sums[r][t][i] + pixel[i];
#endif
            }
        }
    }

    EACH(r, ROWS) EACH(t, COLUMNS) {
        const int y = top + r, x = left + t;
#if AVERAGES
        const int count = taps_within(y * STRIDE_Y - PAD_Y, KERNEL_Y, DILATION_Y, COUNTED_FROM_Y, COUNTED_TO_Y) *
                          taps_within(x * STRIDE_X - PAD_X, KERNEL_X, DILATION_X, COUNTED_FROM_X, COUNTED_TO_X);
        EACH(i, WIDTH) sums[r][t][i] /= (float)max(count, 1);
#endif
        if ((OUT_Y % ROWS == 0 || y < OUT_Y) && (OUT_X % COLUMNS == 0 || x < OUT_X))
            finish(ARGUMENTS, (item * OUT_Y + y) * OUT_X + x, c, sums[r][t]);
    }
}
