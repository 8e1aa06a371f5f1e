#include "vision/resample.h"

#include <math.h>
#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

/* Weights sum to 1 << WEIGHT_BITS. A blended row keeps BLEND_BITS of fraction, and its sums across one less. Vectors
 * keep only the high half of each product, which over MOST_SHORT_TAPS loses less than half a level. */
enum { WEIGHT_BITS = 15, BLEND_BITS = 7, MOST_SHORT_TAPS = 20, BYTES = 16, WORDS = BYTES / 2 };

typedef uint8_t bytes __attribute__((vector_size(BYTES)));
typedef uint16_t words __attribute__((vector_size(BYTES)));
typedef uint32_t products __attribute__((vector_size(2 * BYTES)));

#define INLINE static inline __attribute__((always_inline))

static double triangle(double distance, double radius) {
    return fmax(1 - fabs(distance) / radius, 0);
}

/* Rounding the running sum keeps the total exact, so a flat colour stays as it is. */
static void set_weights(uint16_t *weight, int taps, double centre, double radius) {
    double total = 0, sum = 0;
    for (int t = 0; t < taps; t++)
        total += triangle(t - centre, radius);
    for (long t = 0, given = 0; t < taps; given += weight[t++]) {
        sum += triangle((double)t - centre, radius);
        weight[t] = (uint16_t)(lrint(sum / total * (1 << WEIGHT_BITS)) - given);
    }
}

static lamina_status make_filter(lm_arena *arena, const lm_image *image, int axis, lm_span span, bool antialias,
                                 lm_filter *filter) {
    const int size = axis ? image->height : image->width;
    const double step = ((double)size - image->before[axis] - image->after[axis]) / (double)span.scaled;
    const double radius = antialias ? fmax(step, 1) : 1;
    filter->taps = (int)fmin(ceil(2 * radius), size);
    LM_NEW(arena, filter->first, span.count);
    LM_NEW(arena, filter->weight, span.count * filter->taps);
    for (int64_t i = 0; i < span.count; i++) {
        const double centre = image->before[axis] + ((double)(span.first + i) + 0.5) * step - 0.5;
        filter->first[i] = (int32_t)lm_clamp((int64_t)floor(centre - radius) + 1, 0, size - filter->taps);
        set_weights(filter->weight + i * filter->taps, filter->taps, centre - filter->first[i], radius);
    }
    return LAMINA_OK;
}

static bool keeps_size(const lm_resampler *self) {
    return self->x.scaled == self->image->width && self->y.scaled == self->image->height;
}

lamina_status lm_resampler_init(lm_resampler *self, lm_arena *arena, const lm_image *image, lm_span x, lm_span y,
                                bool antialias) {
    *self = (lm_resampler){.image = image, .x = x, .y = y};
    if (keeps_size(self))
        return LAMINA_OK;
    LM_TRY(make_filter(arena, image, 0, x, antialias, &self->across));
    LM_TRY(make_filter(arena, image, 1, y, antialias, &self->down));
    LM_NEW(arena, self->blend, (int64_t)image->width * LM_RGB + WORDS);
    LM_NEW(arena, self->sums, x.count * LM_RGB + WORDS);
    const int64_t taps = self->across.taps, pairs = taps <= MOST_SHORT_TAPS ? (taps + 1) / 2 : 0;
    LM_NEW(arena, self->paired_weights, x.count * pairs * WORDS);
    for (int64_t i = 0; i < x.count && pairs; i++)
        for (int64_t t = 0; t < taps; t++)
            for (int channel = 0; channel < LM_RGB; channel++)
                self->paired_weights[(i * pairs + t / 2) * WORDS + t % 2 * LM_RGB + channel] =
                    self->across.weight[i * taps + t];
    return LAMINA_OK;
}

/* Each lane's product, over 65536. */
INLINE words high_product(words a, words b) {
#ifdef __SSE2__
    return (words)_mm_mulhi_epu16((__m128i)a, (__m128i)b);
#else
    return __builtin_convertvector(__builtin_convertvector(a, products) * __builtin_convertvector(b, products) >> 16,
                                   words);
#endif
}

INLINE words load_words(const uint16_t *from) {
    words value;
    memcpy(&value, from, sizeof value);
    return value;
}

/* A ragged end is covered twice. Bytes become the high halves of words. */
INLINE void blend_down(const uint8_t *source, int64_t stride, const uint16_t *weight, int taps, int64_t first,
                       int64_t end, uint16_t *blend) {
    for (int64_t next = first; next < end; next += BYTES) {
        const int64_t at = lm_min(next, end - BYTES);
        words sum[2] = {0};
        for (int t = 0; t < taps; t++) {
            bytes row;
            memcpy(&row, source + t * stride + at, BYTES);
            const bytes low =
                __builtin_shufflevector((bytes){0}, row, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            const bytes high =
                __builtin_shufflevector((bytes){0}, row, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
            sum[0] += high_product((words)low, weight[t] + (words){0});
            sum[1] += high_product((words)high, weight[t] + (words){0});
        }
        memcpy(blend + at, &sum[0], BYTES);
        memcpy(blend + at + WORDS, &sum[1], BYTES);
    }
}

/* Two taps at a time. Each store spills into the next pixel. */
INLINE void blend_across(lm_resampler self, int pairs) {
    const uint16_t *weight = self.paired_weights;
    for (int64_t x = 0; x < self.x.count; x++) {
        const uint16_t *source = self.blend + (int64_t)self.across.first[x] * LM_RGB;
        words sum = {0};
        for (int pair = 0; pair < pairs; pair++, weight += WORDS, source += 2 * (int64_t)LM_RGB)
            sum += high_product(load_words(source), load_words(weight));
        sum += __builtin_shufflevector(sum, (words){0}, 3, 4, 5, 6, 7, 8, 9, 10);
        memcpy(self.sums + x * LM_RGB, &sum, BYTES / 2);
    }
}

static void round_sums(const uint16_t *restrict sums, int64_t count, uint8_t *restrict pixels) {
    enum { BITS = BLEND_BITS - 1, HALF = (1 << (BITS - 1)) + 1 }; /* and a little for what the products dropped */
    for (; count >= BYTES; count -= BYTES, sums += BYTES, pixels += BYTES)
        for (int i = 0; i < BYTES; i++)
            pixels[i] = (uint8_t)((uint16_t)(sums[i] + HALF) >> BITS);
    for (int i = 0; i < count; i++)
        pixels[i] = (uint8_t)((sums[i] + HALF) >> BITS);
}

/* Of `taps` values, `step` apart, with all their digits. */
#define WEIGHTED_SUM(sum, weight, taps, values, step) \
    uint32_t sum = 0; \
    for (int64_t t = 0; t < (taps); t++) \
    (sum) += (uint32_t)(weight)[t] * (values)[t * (step)]

void lm_resample_row(const lm_resampler *self, int64_t row, uint8_t *pixels) {
    if (keeps_size(self)) {
        memcpy(pixels, lm_pixel(self->image, self->x.first, self->y.first + row), (size_t)self->x.count * LM_RGB);
        return;
    }
    const lm_filter *down = &self->down, *across = &self->across;
    const uint8_t *source = lm_pixel(self->image, 0, down->first[row]);
    const uint16_t *weight = down->weight + row * down->taps;
    const int64_t stride = (int64_t)self->image->width * LM_RGB, first = (int64_t)across->first[0] * LM_RGB;
    const int64_t end = ((int64_t)across->first[self->x.count - 1] + across->taps) * LM_RGB;
    if (down->taps == 2 && end >= BYTES) /* the usual case, unrolled */
        blend_down(source, stride, weight, 2, first, end, self->blend);
    else if (down->taps <= MOST_SHORT_TAPS && end >= BYTES)
        blend_down(source, stride, weight, down->taps, first, end, self->blend);
    else
        for (int64_t i = first; i < end; i++) {
            WEIGHTED_SUM(sum, weight, down->taps, source + i, stride);
            self->blend[i] = (uint16_t)(sum >> (WEIGHT_BITS - BLEND_BITS));
        }
    if (across->taps <= 2)
        blend_across(*self, 1);
    else if (across->taps <= MOST_SHORT_TAPS)
        blend_across(*self, (across->taps + 1) / 2);
    else
        for (int64_t i = 0; i < self->x.count * LM_RGB; i++) {
            WEIGHTED_SUM(sum, across->weight + i / LM_RGB * across->taps, across->taps,
                         self->blend + (int64_t)across->first[i / LM_RGB] * LM_RGB + i % LM_RGB, LM_RGB);
            self->sums[i] = (uint16_t)(sum >> (WEIGHT_BITS + 1));
        }
    round_sums(self->sums, self->x.count * LM_RGB, pixels);
}
