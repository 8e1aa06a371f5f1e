/* Sums along M lines of K elements: reductions, products of two computed tensors, softmax and layer normalisation. A
 * group takes ACROSS lines, with SLICES threads on each. Neighbouring threads read neighbouring elements. */
#define LANE (RUNS_ALONG ? OVER(THREAD, SLICES) : PLACE(THREAD, 1, ACROSS))
#define SLICE (RUNS_ALONG ? PLACE(THREAD, 1, SLICES) : OVER(THREAD, ACROSS))
#define ADD(x, y) ((x) + (y))

/* Runs `statement` on each `x`, at `k`, of this thread's slice. */
#define OVER_SLICE(statement) \
    for (int k = SLICE; k < K; k += SLICES) { \
        float x; \
        read_input(1, &x, start + input_ALONG(k)); \
        statement; \
    }

/* Gives every thread of a line the `join` of their `total`s. */
#if SLICES > 1
#define JOIN_SLICES(total, join) \
    partial[SLICE * ACROSS + LANE] = total; \
    BARRIER(); \
    total = partial[LANE]; \
    for (int other = 1; other < SLICES; other++) \
        total = join(total, partial[other * ACROSS + LANE]); \
    BARRIER()
#else
#define JOIN_SLICES(total, join)
#endif

#if IS_PRODUCT
DEVICE float right_factor(PARAMETERS, const int m, const int k) {
    float factor;
    read_right(1, &factor, right_ROW(m) + right_ALONG(k));
    return factor;
}
#endif

KERNEL(PARAMETERS) {
#if SLICES > 1
    SHARED_FLOATS(partial, THREADS);
#endif
    /* Spare threads repeat the last line, since all must reach the barriers. */
    const int wanted = GROUP * ACROSS + LANE, m = min(wanted, M - 1), start = input_ROW(m);
#if IS_SOFTMAX
    float most = -ENDLESS, total = 0.0f;
    OVER_SLICE(most = larger(most, FACTOR * x));
    JOIN_SLICES(most, larger);
    OVER_SLICE(total += exp(FACTOR * x - most));
    JOIN_SLICES(total, ADD);
#define RESULT(x) (TAKES_LOGARITHM ? FACTOR * x - most - log(total) : exp(FACTOR * x - most) / total)
#elif IS_NORMALISATION
    float mean = 0.0f, squares = 0.0f;
    OVER_SLICE(mean += x);
    JOIN_SLICES(mean, ADD);
    mean /= (float)K;
    OVER_SLICE(squares += (x - mean) * (x - mean));
    JOIN_SLICES(squares, ADD);
#define RESULT(x) ((x - mean) * rsqrt(squares / (float)K + EPSILON))
#else
    float total = START;
    OVER_SLICE(total = JOIN(total, TERM));
    JOIN_SLICES(total, JOIN);
    total = TOTAL;
    if (wanted == m && SLICE == 0)
        finish(ARGUMENTS, m, 0, &total);
#endif
#ifdef RESULT
    if (wanted == m)
        OVER_SLICE(x = RESULT(x); finish(ARGUMENTS, m, k, &x));
#endif
}
