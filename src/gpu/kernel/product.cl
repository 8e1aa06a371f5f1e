/* Convolutions and products with constant weights, as GROUPS products of an M x K matrix, which is read from the image
 * where it lies, with K x N weights.
 *
 * A work group makes a tile of the result. Its workers stand DOWN by ACROSS, each with ROWS x COLUMNS sums, and SLICES
 * such teams share out K, which keeps the device busy on the small images late in a network. A worker is a thread, or a
 * warp on tensor cores. With a DEPTH, that much of K at a time is staged in shared memory, while the next is fetched
 * into registers. */
#define TILE_M (DOWN * ROWS)
#define TILE_N (ACROSS * COLUMNS)
#define TILES_M CEILING(M, TILE_M)
#define TILES_N CEILING(N, TILE_N)
#define ON_TENSOR_CORES (ROWS >= 16)
#define WORKER (ON_TENSOR_CORES ? OVER(THREAD, 32) : THREAD)
#define SUMS_ROW (TILE_N + (ON_TENSOR_CORES ? 8 : 0))

/* Two steps at once put more loads in flight. */
#if LOADS_WAIT
#define OVERLAPPED _Pragma("unroll 2")
#else
#define OVERLAPPED _Pragma("unroll 1")
#endif

/* Whether element (m, k) lies inside the image, and where. */
DEVICE bool locate(const int group, const int m, const int k, int *at) {
    const int tap_y = OVER(k, CHANNELS * KERNEL_X), tap_x = PLACE(k, CHANNELS, KERNEL_X);
    const int out_y = PLACE(m, OUT_X, OUT_Y), out_x = PLACE(m, 1, OUT_X);
#if IS_TRANSPOSED
    const int spread_y = out_y + PAD_Y - tap_y * DILATION_Y, spread_x = out_x + PAD_X - tap_x * DILATION_X;
    const int y = spread_y % STRIDE_Y ? -1 : spread_y / STRIDE_Y, x = spread_x % STRIDE_X ? -1 : spread_x / STRIDE_X;
#else
    const int y = out_y * STRIDE_Y - PAD_Y + tap_y * DILATION_Y, x = out_x * STRIDE_X - PAD_X + tap_x * DILATION_X;
#endif
    *at = AT(input, OVER(m, OUT_Y * OUT_X), group * CHANNELS + PLACE(k, 1, CHANNELS)) + y * STEP_Y + x * STEP_X;
    return !IS_PADDED || (WITHIN(y, IN_Y) && WITHIN(x, IN_X));
}

/* Rows and columns past the edge repeat the last ones, and are not stored. */
#define ROW_OF(m) (M % TILE_M ? min(m, M - 1) : (m))
#define WEIGHT_AT(k, n) ((group * K + (k)) * PADDED_N + (PADDED_N % TILE_N ? min(n, PADDED_N - 4) : (n)))

DEVICE void finish_four(PARAMETERS, const int group, const int m, const int n, const float *sums) {
    EACH(part, 4 / WIDTH) {
        if ((M % TILE_M == 0 || m < M) && (N % TILE_N == 0 || n + part * WIDTH < N))
            finish(ARGUMENTS, m, group * N + n + part * WIDTH, sums + part * WIDTH);
    }
}

#if DEPTH
#if ON_TENSOR_CORES
#define STAGED halves
#define MARGIN 16
typedef halves1 staged;
#define FETCH_LEFT(to, at) LOAD(GLOBAL, halves, AS_IS, VECTOR, to, input + input_at + (at))
#define FETCH_RIGHT(to, at) LOAD(GLOBAL, halves, AS_IS, 4, to, weights + weights_at + (at))
#else
#define STAGED floats
#define MARGIN 4
typedef float staged;
#define FETCH_LEFT(to, at) READ(input, VECTOR, to, at)
#define FETCH_RIGHT(to, at) read_weights(4, to, at)
#endif
/* Margins spread rows over the banks. */
#define LEFT_ROW (DEPTH + MARGIN)
#define RIGHT_ROW (TILE_N + MARGIN)
#define LEFT_VECTORS (TILE_M * DEPTH / VECTOR)
#define RIGHT_VECTORS (DEPTH * TILE_N / 4)

/* This thread's share of a tile's vectors, of `n` values each, as their `row` and `column` in the tile. */
#define EACH_SHARE(vectors, row_length, n, statement) \
    EACH(i, CEILING(vectors, THREADS)) { \
        const int share = i * THREADS + THREAD; \
        const int row = OVER(share, row_length / n), column = PLACE(share, 1, row_length / n) * n; \
        if (vectors % THREADS == 0 || share < vectors) \
            statement \
    }

DEVICE void fetch_tiles(PARAMETERS, const int group, const int top, const int left, const int first,
                        staged (*lefts)[VECTOR], staged (*rights)[4]) {
    EACH_SHARE(LEFT_VECTORS, DEPTH, VECTOR, {
        int at;
        if (locate(group, ROW_OF(top + row), first + column, &at) && (K % DEPTH == 0 || first + column < K))
            FETCH_LEFT(lefts[i], at);
        else
            EACH(j, VECTOR) lefts[i][j] = 0;
    })
    EACH_SHARE(RIGHT_VECTORS, TILE_N, 4, {
        if (K % DEPTH == 0 || first + row < K)
            FETCH_RIGHT(rights[i], WEIGHT_AT(first + row, left + column));
        else
            EACH(j, 4) rights[i][j] = 0;
    })
}
#endif

/* A thread's rows, and its columns in fours, are interleaved with its neighbours'. */
#define MY_ROW(r) ((r)*DOWN + down)
#define MY_COLUMN(q) (((q)*ACROSS + across) * 4)

KERNEL(PARAMETERS) {
#if SHARED_BYTES
    SHARED_FLOATS(memory, SHARED_BYTES / 4);
#endif
    const int left = PLACE(GROUP, 1, TILES_N) * TILE_N, top = PLACE(GROUP, TILES_N, TILES_M) * TILE_M;
    const int group = GROUPS > 1 ? OVER(GROUP, TILES_N * TILES_M) : 0;
    const int across = PLACE(WORKER, 1, ACROSS), down = PLACE(WORKER, ACROSS, DOWN);
    const int slice = SLICES > 1 ? OVER(WORKER, ACROSS * DOWN) : 0;
#if ON_TENSOR_CORES
    sum_block sums[ROWS / 16][COLUMNS / 16];
    EACH(r, ROWS / 16) EACH(q, COLUMNS / 16) EACH(i, 8) sums[r][q].part[i] = 0.0f;
#else
    float sums[ROWS][COLUMNS];
    EACH(r, ROWS) EACH(n, COLUMNS) sums[r][n] = 0.0f;
#endif

#if DEPTH
    LOCAL staged *const left_tile = (LOCAL staged *)memory;
    LOCAL staged *const right_tile = left_tile + TILE_M * LEFT_ROW;
    staged lefts[CEILING(LEFT_VECTORS, THREADS)][VECTOR], rights[CEILING(RIGHT_VECTORS, THREADS)][4];
    fetch_tiles(ARGUMENTS, group, top, left, 0, lefts, rights);
    _Pragma("unroll 1") for (int first = 0; first < K; first += DEPTH) {
        EACH_SHARE(LEFT_VECTORS, DEPTH, VECTOR,
                   STORE(LOCAL, STAGED, AS_IS, VECTOR, left_tile + row * LEFT_ROW + column, lefts[i]);)
        EACH_SHARE(RIGHT_VECTORS, TILE_N, 4,
                   STORE(LOCAL, STAGED, AS_IS, 4, right_tile + row * RIGHT_ROW + column, rights[i]);)
        BARRIER();
        if (first + DEPTH < K)
            fetch_tiles(ARGUMENTS, group, top, left, first + DEPTH, lefts, rights);
#if ON_TENSOR_CORES
        EACH(step, DEPTH / 16 / SLICES) {
            const int k = (step * SLICES + slice) * 16;
            half_block a[ROWS / 16], b;
            EACH(r, ROWS / 16) load_left(&a[r], left_tile + (down * ROWS + r * 16) * LEFT_ROW + k, LEFT_ROW);
            EACH(q, COLUMNS / 16) {
                load_right(&b, right_tile + k * RIGHT_ROW + across * COLUMNS + q * 16, RIGHT_ROW);
                EACH(r, ROWS / 16) multiply_blocks(&sums[r][q], &a[r], &b);
            }
        }
#else
        OVERLAPPED for (int step = 0; step < DEPTH / 4 / SLICES; step++) {
            const int k = (step * SLICES + slice) * 4;
            float a[ROWS][4], b[COLUMNS];
            EACH(r, ROWS) LOAD(LOCAL, floats, AS_IS, 4, a[r], left_tile + MY_ROW(r) * LEFT_ROW + k);
            EACH(j, 4) {
                EACH(q, COLUMNS / 4)
                    LOAD(LOCAL, floats, AS_IS, 4, b + 4 * q, right_tile + (k + j) * RIGHT_ROW + MY_COLUMN(q));
                EACH(r, ROWS) EACH(n, COLUMNS) sums[r][n] += a[r][j] * b[n];
            }
        }
#endif
        BARRIER();
    }
#else
    OVERLAPPED for (int k = slice * VECTOR; k < K; k += SLICES * VECTOR) {
        float a[ROWS][VECTOR], b[COLUMNS];
        EACH(r, ROWS) {
            int at;
            if (locate(group, ROW_OF(top + MY_ROW(r)), k, &at))
                READ(input, VECTOR, a[r], at);
            else
                EACH(j, VECTOR) a[r][j] = 0.0f;
        }
        EACH(j, VECTOR) {
            EACH(q, COLUMNS / 4) read_weights(4, b + 4 * q, WEIGHT_AT(k + j, left + MY_COLUMN(q)));
            EACH(r, ROWS) EACH(n, COLUMNS) sums[r][n] += a[r][j] * b[n];
        }
    }
#endif

#if SLICES > 1 || ON_TENSOR_CORES
    LOCAL float *const mine = memory + slice * TILE_M * SUMS_ROW;
#if ON_TENSOR_CORES
    EACH(r, ROWS / 16) EACH(q, COLUMNS / 16)
        store_block(mine + (down * ROWS + r * 16) * SUMS_ROW + across * COLUMNS + q * 16, &sums[r][q], SUMS_ROW);
#else
    EACH(r, ROWS) EACH(q, COLUMNS / 4)
        STORE(LOCAL, floats, AS_IS, 4, mine + MY_ROW(r) * SUMS_ROW + MY_COLUMN(q), sums[r] + 4 * q);
#endif
    BARRIER();
    for (int share = THREAD; share < TILE_M * TILE_N / 4; share += THREADS) {
        const int row = OVER(share, TILE_N / 4), column = PLACE(share, 1, TILE_N / 4) * 4;
        float total[4] = {0.0f, 0.0f, 0.0f, 0.0f}, part[4];
        EACH(other, SLICES) {
            LOAD(LOCAL, floats, AS_IS, 4, part, memory + (other * TILE_M + row) * SUMS_ROW + column);
            EACH(i, 4) total[i] += part[i];
        }
        finish_four(ARGUMENTS, group, top + row, left + column, total);
    }
#else
    EACH(r, ROWS) EACH(q, COLUMNS / 4)
        finish_four(ARGUMENTS, group, top + MY_ROW(r), left + MY_COLUMN(q), sums[r] + 4 * q);
#endif
}
