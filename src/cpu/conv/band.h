/* The work on one band of a layer, shared by the driver and the methods. */
#pragma once

#include "cpu/conv/conv.h"

/* Where a layer's results go: memory, or the next layer's window. `data` is row `top`. */
typedef struct lm_sink {
    char *data;
    int64_t top, row, pixel;
    lm_encoding encoding;
} lm_sink;

/* A pipeline's input or output, where it is too large for the cache. Products fetch it a little ahead of its use. */
typedef struct lm_stream {
    lm_upcoming upcoming;
    const char *end; /* NULL if it is not fetched */
} lm_stream;

enum { LM_INPUT_STREAM, LM_OUTPUT_STREAM };

/* What lies before `at` is in use, and the next `bytes` come after it. */
static inline void lm_stream_reach(lm_stream *stream, const char *at, int64_t bytes) {
    if (!stream->end)
        return;
    stream->upcoming.next = stream->upcoming.next > at ? stream->upcoming.next : at;
    stream->upcoming.end = at + lm_min(bytes, stream->end - at);
}

/* A layer on one thread and one batch item. */
typedef struct lm_layer_run {
    const lm_conv *conv;
    const lm_step_run *run;
    struct lm_layer_run *before; /* the layer that fills the window, or NULL */
    lm_stream *streams;
    bool is_last;
    int64_t item;
    lm_range window;  /* the input rows that it holds */
    int64_t top_slot; /* where the first of them lies */
    lm_range strips;  /* of all groups in turn */
    /* As in the layer, or as this item's range makes them. */
    lm_encoding operand;
    lm_finish finish;
    const char *initial;
} lm_layer_run;

typedef struct lm_band {
    const lm_layer_run *layer;
    const char *input; /* the first tap of its first output */
    lm_range rows;
    const lm_sink *sink;
} lm_band;

void lm_band_gemm(const lm_band *band);
void lm_band_winograd(const lm_band *band);
void lm_band_depthwise(const lm_band *band);

/* Consecutive output pixels, from row `y` and column `x`, and a run of their channels. */
typedef struct lm_block {
    int64_t y, x, pixels;
    int64_t channel, channels;
} lm_block;

static inline char *lm_band_scratch(const lm_band *band, size_t offset) {
    return band->layer->run->scratch + offset;
}

static inline lm_rows lm_sink_rows(const lm_sink *sink, const lm_block *at) {
    return (lm_rows){sink->data + (at->y - sink->top) * sink->row + at->x * sink->pixel +
                         at->channel * lm_storage_bytes(sink->encoding.storage),
                     sink->pixel};
}

/* The size that cuts `count` items into even pieces of at most about `most`, in whole `unit`s. */
static inline int64_t lm_even_piece(int64_t count, int64_t most, int64_t unit) {
    return lm_min(most, lm_round_up(lm_ceil_div(count, lm_ceil_div(count, most)), unit));
}

/* For lm_gemm: the stream that is further behind, unless the layer's own weights need fetching. */
static inline lm_upcoming *lm_most_wanted(const lm_layer_run *layer) {
    lm_upcoming *in = &layer->streams[LM_INPUT_STREAM].upcoming, *out = &layer->streams[LM_OUTPUT_STREAM].upcoming;
    lm_upcoming *most = in->end - in->next > out->end - out->next ? in : out;
    return most->next < most->end && !layer->conv->streams_weights ? most : NULL;
}

/* Sets the block's channels to strip `index` of all groups', and readies a product for it. */
void lm_begin_strip(const lm_layer_run *layer, int64_t index, lm_block *at, lm_gemm *gemm);

/* ---- deliver.c ---- */

/* How far a kernel takes its sums. */
typedef enum lm_ending {
    LM_END_SUMS,    /* int32 */
    LM_END_RESULTS, /* the node's own output */
    LM_END_SINK,    /* what the sink wants */
} lm_ending;

/* For a product or a transform. `*finish` is how. */
lm_ending lm_band_ending(const lm_band *band, lm_finish *finish);
/* Whether a block may run on from the end of one row into the next. */
bool lm_band_is_even(const lm_band *band);
/* Takes a block the rest of the way to the sink. */
void lm_deliver(const lm_band *band, lm_block at, lm_ending ending, lm_rows values);
