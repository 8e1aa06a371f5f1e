/* A thread finishes one vector of the output. It first sums K elements of the input, which tables pick axis by axis:
 * one for a copy, Pad, Tile or Gather, a few for Resize, and none for element-wise operators. */
KERNEL(PARAMETERS) {
    const int index = GROUP * THREADS + THREAD;
    if (index >= M * (N / WIDTH))
        return;
    const int m = OVER(index, N / WIDTH), c = PLACE(index, 1, N / WIDTH) * WIDTH;
    float values[WIDTH] = {0.0f};
#if K
#ifndef SOURCE
#define SOURCE(m, c, tap) 0
#define SHARE(m, c, tap) 1.0f
#define IS_FILL(m, c, tap) false
#define FILL 0.0f
#endif
    EACH(tap, K) {
        float sample[WIDTH];
        if (IS_FILL(m, c, tap))
            EACH(i, WIDTH) sample[i] = FILL;
        else
            READ(input, WIDTH, sample, AT(input, m, c) + SOURCE(m, c, tap));
        EACH(i, WIDTH) values[i] = tap ? values[i] + SHARE(m, c, tap) * sample[i] : SHARE(m, c, tap) * sample[i];
    }
#endif
    finish(ARGUMENTS, m, c, values);
}
