/* Puts a layer's constants in the order that its kernels read them. */
#include <string.h>

#include "cpu/conv/conv.h"
#include "graph/rounding.h"

static int64_t channel_count(const lm_conv *conv) {
    return conv->problem.groups * conv->problem.out_channels;
}

/* A vector's columns while they are split. */
typedef struct splitter {
    lm_arena *scratch;
    float *filter;
    int16_t *left;
    int8_t *main;
    lm_remainder *remainders;
    int count;
} splitter;

/* Packs a channel's main part as a column, and leaves its remainders at `left`. Returns whether there are any. */
static bool split_column(const lm_conv *conv, const splitter *state, int64_t channel, int16_t *left, char *to,
                         int64_t step, int32_t *sum) {
    const int64_t run = lm_conv_depth(&conv->problem) / conv->taps, words = (int64_t)conv->taps * conv->words;
    lm_conv_read_filter(&conv->problem, channel, state->filter);
    for (int64_t tap = 0; tap < conv->taps; tap++)
        for (int64_t i = 0; i < run; i++)
            left[4 * tap * conv->words + i] = (int16_t)state->filter[tap * run + i];
    const bool any_left = lm_split_weights(left, state->main, 4 * words);
    for (int64_t i = 0; i < 4 * words; i++)
        *sum += state->main[i];
    for (int64_t word = 0; word < words; word++)
        memcpy(to + word * step, state->main + 4 * word, 4);
    return any_left;
}

static lamina_status split_strip(const lm_conv *conv, splitter *state, int64_t group, lm_range strip,
                                 lm_packed_weights *packed) {
    const int64_t words = (int64_t)conv->taps * conv->words;
    char *panel = packed->weights + lm_conv_strip_offset(conv, group, strip.first);
    for (int64_t first = strip.first, width; first < strip.end; first += width, panel += 4 * width * words) {
        width = lm_panel_columns(conv->gemm, LM_SPLIT_COLUMNS, (int)(strip.end - first));
        memset(panel, 0, (size_t)(4 * width * words));
        for (int64_t vector = first; vector < first + width; vector += LM_SPLIT_COLUMNS) {
            bool any_left = false;
            for (int64_t column = vector; column < lm_min(vector + LM_SPLIT_COLUMNS, strip.end); column++) {
                const int64_t channel = group * conv->problem.out_channels + column;
                any_left |= split_column(conv, state, channel, state->left + (column - vector) * 4 * words,
                                         panel + 4 * (column - first), 4 * width, &packed->main_sums[channel]);
            }
            if (any_left)
                LM_TRY(lm_split_remainders(state->scratch, state->left, words, (int32_t)(vector - strip.first),
                                           &state->remainders, &state->count));
        }
    }
    return LAMINA_OK;
}

static lamina_status pack_split(lm_planner *planner, const lm_conv *conv, float *filter, lm_packed_weights *packed) {
    lm_arena *kept = &planner->cpu->weights->arena;
    const int64_t strips = conv->problem.groups * conv->strips, bytes = 4 * (int64_t)conv->taps * conv->words;
    splitter state = {.scratch = &planner->scratch, .filter = filter};
    LM_NEW(state.scratch, state.left, LM_SPLIT_COLUMNS * bytes);
    LM_NEW(state.scratch, state.main, bytes);
    LM_NEW(kept, packed->main_sums, channel_count(conv) + LM_SPLIT_COLUMNS);
    LM_NEW(kept, packed->first_remainder, strips + 1);
    for (int64_t i = 0; i < strips; i++) {
        LM_TRY(split_strip(conv, &state, i / conv->strips, lm_conv_strip(conv, i % conv->strips), packed));
        packed->first_remainder[i + 1] = state.count;
    }
    LM_ALLOCATED(packed->remainders = lm_arena_copy(kept, state.remainders, (size_t)state.count, sizeof(lm_remainder)));
    return LAMINA_OK;
}

/* An integer bias is split so that both parts are exact as floats, and the sum is still rounded only once. */
static void pack_depthwise(const lm_conv *conv, float *filter, float *packed, size_t bytes) {
    const int64_t lanes = conv->lanes, taps = lm_conv_depth(&conv->problem);
    memset(packed, 0, bytes);
    for (int64_t channel = 0; channel < conv->problem.groups; channel++) {
        float *lane = packed + channel / lanes * lanes * (taps + 2) + channel % lanes;
        const int64_t bias = lm_conv_integer_bias(&conv->problem, channel);
        lane[0] = conv->problem.arithmetic == LM_CONV_FLOAT ? lm_conv_float_bias(&conv->problem, channel)
                                                            : (float)(bias % 256);
        lane[lanes] = (float)(bias - bias % 256);
        lm_conv_read_filter(&conv->problem, channel, filter);
        for (int64_t t = 0; t < taps; t++)
            lane[(t + 2) * lanes] = filter[t];
    }
}

static int64_t zipped_channels(const lm_conv *conv) {
    return lm_round_up(conv->merged * conv->problem.groups, 4 * (int64_t)conv->lanes);
}

static int64_t zipped_row_words(const lm_conv *conv) {
    return (int64_t)lm_zipped_words((int)conv->problem.x.kernel) * conv->weight_parts;
}

static void pack_byte_depthwise(const lm_conv *conv, float *filter, int8_t *packed, size_t bytes) {
    const lm_conv_problem *problem = &conv->problem;
    const int64_t vector = 4 * (int64_t)conv->lanes, words = zipped_row_words(conv),
                  part_words = words / conv->weight_parts;
    memset(packed, 0, bytes);
    for (int64_t channel = 0; channel < conv->merged * problem->groups; channel++) {
        const int64_t place = lm_zipped_place(conv->lanes, channel);
        int8_t *lane = packed + 4 * ((place - place % vector) * problem->y.kernel * words + place % vector);
        lm_conv_read_filter(problem, channel % problem->groups, filter);
        for (float *row = filter; row < filter + lm_conv_depth(problem);
             row += problem->x.kernel, lane += 4 * vector * part_words)
            for (int64_t part = 0; part < conv->weight_parts; part++)
                for (int64_t x = 0; x < problem->x.kernel; x++) {
                    const int8_t weight = (int8_t)lm_clamp((int64_t)row[x], INT8_MIN, INT8_MAX);
                    lane[(part * problem->y.kernel * part_words + x / 4) * 4 * vector + x % 4] = weight;
                    row[x] -= (float)weight;
                }
    }
}

static uint64_t hash_tensor(const lm_weight_store *store, uint64_t hash, const lm_tensor *tensor) {
    if (!tensor)
        return hash;
    hash = lm_weight_store_hash(store, hash + tensor->type + (uint64_t)tensor->quant.axis * LAMINA_TYPE_COUNT,
                                tensor->data, tensor->data ? lm_tensor_bytes(tensor) : 0);
    hash = lm_hash(hash, tensor->quant.scale, (size_t)tensor->quant.count * sizeof(float));
    return lm_hash(hash, tensor->quant.zero, (size_t)tensor->quant.count * sizeof(int32_t));
}

static uint64_t key_of(const lm_weight_store *store, const lm_conv *conv) {
    const lm_conv_problem *problem = &conv->problem;
    const bool holds_bias = conv->method == LM_CONV_DEPTHWISE && !conv->weight_parts;
    const int64_t layout[] = {
        conv->lanes,
        conv->method,
        conv->tile,
        conv->operand.storage,
        conv->taps,
        conv->words,
        conv->method == LM_CONV_WINOGRAD || conv->is_split || conv->share_strips ? conv->strip_columns : 0,
        conv->gemm ? (intptr_t)conv->gemm->run : (intptr_t)conv->depthwise, /* whose form they take */
        conv->weight_shift,
        conv->merged,
        conv->weight_parts,
        conv->method == LM_CONV_WINOGRAD ? problem->x.stride : 0,
        problem->arithmetic,
        problem->groups,
        problem->in_channels,
        problem->out_channels,
        problem->y.kernel,
        problem->y.weight_stride,
        problem->x.kernel,
        problem->x.weight_stride,
        problem->weight_first,
        problem->weight_group,
        problem->weight_out,
        problem->weight_in};
    uint64_t key = hash_tensor(store, lm_hash(0, layout, sizeof layout), problem->node->input[1]);
    for (int64_t channel = 0; holds_bias && channel < problem->groups; channel++) {
        const double bias[] = {(double)lm_conv_integer_bias(problem, channel), lm_conv_float_bias(problem, channel)};
        key = lm_hash(key, bias, sizeof bias);
    }
    return key;
}

static lamina_status pack_weights(lm_planner *planner, lm_conv *conv, float *filter) {
    const lm_conv_problem *problem = &conv->problem;
    const bool is_depthwise = conv->method == LM_CONV_DEPTHWISE;
    const int64_t bytes = conv->weight_parts ? 4 * zipped_channels(conv) * problem->y.kernel * zipped_row_words(conv)
                          : is_depthwise ? 4 * lm_round_up(problem->groups, conv->lanes) * (lm_conv_depth(problem) + 2)
                                         : lm_conv_weight_bytes(conv);
    lm_weight_store *store = planner->cpu->weights;
    const uint64_t key = key_of(store, conv);
    planner->layout.record.weight_bytes += bytes;
    planner->layout.record.bytes_read += bytes;
    if ((conv->packed = lm_weight_store_get(store, key)))
        return LAMINA_OK;
    lm_packed_weights *packed;
    LM_NEW(&store->arena, packed, 1);
    LM_TRY(lm_weight_store_reserve(store, (size_t)bytes, &packed->weights));
    if (conv->weight_parts)
        pack_byte_depthwise(conv, filter, (int8_t *)packed->weights, (size_t)bytes);
    else if (is_depthwise)
        pack_depthwise(conv, filter, (float *)packed->weights, (size_t)bytes);
    else if (conv->is_split)
        LM_TRY(pack_split(planner, conv, filter, packed));
    else
        LM_TRY(lm_conv_pack_columns(planner, conv, packed));
    conv->packed = packed;
    return lm_weight_store_put(store, key, packed);
}

static lamina_status pack_shift(lm_planner *planner, lm_conv *conv) {
    char *packed;
    LM_NEW(planner->arena, packed, 4 * lm_conv_column_words(conv) * conv->lanes);
    lm_conv_pack_shift(conv, packed);
    conv->shift_weights = packed;
    return LAMINA_OK;
}

static lamina_status pack_channels(lm_planner *planner, lm_conv *conv) {
    const lm_conv_problem *problem = &conv->problem;
    const int64_t padded = channel_count(conv) + LM_VECTOR_BYTES / 4;
    float *bias, *scale, *weight_scale;
    uint32_t *initial;
    LM_NEW(planner->arena, bias, padded);
    for (int64_t c = 0; c < channel_count(conv); c++)
        bias[c] = lm_conv_float_bias(problem, c);
    conv->finish.bias = bias;
    conv->initial = (const char *)bias;
    if (problem->arithmetic == LM_CONV_FLOAT)
        return LAMINA_OK;
    LM_NEW(planner->arena, scale, padded);
    LM_NEW(planner->arena, weight_scale, padded);
    LM_NEW(planner->arena, initial, padded);
    for (int64_t c = 0; c < channel_count(conv); c++) {
        weight_scale[c] = lm_conv_weight_scale(problem, c);
        scale[c] = lm_sum_scale(conv->input.scale, weight_scale[c], conv->finish.to.scale);
        initial[c] =
            (uint32_t)(lm_conv_integer_bias(problem, c) - lm_conv_offset(&conv->operand) * conv->weight_sum[c]);
    }
    conv->finish.scale = scale;
    conv->initial = (const char *)initial;
    conv->weight_scale = weight_scale;
    return LAMINA_OK;
}

static lamina_status zip_channels(lm_planner *planner, lm_conv *conv) {
    float *scale;
    int32_t *initial;
    LM_NEW(planner->arena, scale, zipped_channels(conv));
    LM_NEW(planner->arena, initial, zipped_channels(conv));
    for (int64_t c = 0; c < conv->merged * conv->problem.groups; c++) {
        scale[lm_zipped_place(conv->lanes, c)] = conv->finish.scale[c % conv->problem.groups];
        initial[lm_zipped_place(conv->lanes, c)] = ((const int32_t *)conv->initial)[c % conv->problem.groups];
    }
    conv->finish.scale = scale;
    conv->initial = (const char *)initial;
    return LAMINA_OK;
}

lamina_status lm_conv_pack(lm_planner *planner, lm_conv *conv) {
    float *filter;
    LM_NEW(&planner->scratch, filter, lm_conv_depth(&conv->problem));
    LM_TRY(pack_weights(planner, conv, filter));
    if (conv->weight_shift)
        LM_TRY(pack_shift(planner, conv));
    LM_TRY(pack_channels(planner, conv));
    return conv->weight_parts ? zip_channels(planner, conv) : LAMINA_OK;
}
