/* The weights' side of the split product; kernel/avx2/split.h has the idea. */
#include <stdlib.h>
#include <string.h>

#include "cpu/conv/conv.h"

/* Takes as much of `weight` as an int8 and the room left on its side allow. */
static int take(int weight, int room[2]) {
    const int part = (int)lm_clamp(weight, -lm_min(room[0], -INT8_MIN), lm_min(room[1], INT8_MAX));
    room[part > 0] -= abs(part);
    return part;
}

/* In each two words, bytes 0, 1, 4 and 5 meet in one 16-bit sum, and bytes 2, 3, 6 and 7 in another. */
bool lm_split_weights(int16_t *weights, int8_t *main, int64_t count) {
    bool any_left = false;
    for (int64_t at = 0; at < count; at += 8)
        for (int64_t half = at; half < at + 4; half += 2) {
            const int64_t meeting[] = {half, half + 1, half + 4, half + 5};
            int room[] = {LM_SPLIT_WEIGHT_SUM, LM_SPLIT_WEIGHT_SUM};
            for (int i = 0; i < LM_COUNT(meeting); i++) {
                const int part = take(weights[meeting[i]], room);
                main[meeting[i]] = (int8_t)part;
                weights[meeting[i]] = (int16_t)(weights[meeting[i]] - part);
                any_left |= weights[meeting[i]] != 0;
            }
        }
    return any_left;
}

/* Remainders meet whole bytes in pairs, so a large one takes several turns. False when nothing was left. */
static bool take_remainder(int16_t *left, int64_t column_stride, lm_remainder *remainder) {
    bool any = false;
    for (int column = 0; column < LM_SPLIT_COLUMNS; column++, left += column_stride)
        for (int pair = 0; pair < 4; pair += 2) {
            int room[] = {128, 128};
            for (int i = pair; i < pair + 2; i++) {
                const int part = take(left[i], room);
                remainder->weights[4 * column + i] = (int8_t)part;
                left[i] = (int16_t)(left[i] - part);
                any |= part != 0;
            }
        }
    return any;
}

static bool has_remainder(const int16_t *left, int64_t column_stride) {
    uint64_t any = 0, word;
    for (int column = 0; column < LM_SPLIT_COLUMNS; column++, any |= word)
        memcpy(&word, left + column * column_stride, sizeof word);
    return any;
}

lamina_status lm_split_remainders(lm_arena *arena, int16_t *left, int64_t words, int32_t column, lm_remainder **list,
                                  int *count) {
    for (int32_t word = 0; word < words; word++)
        for (lm_remainder next = {word, column, {0}}; has_remainder(left + 4 * (int64_t)word, 4 * words);) {
            take_remainder(left + 4 * (int64_t)word, 4 * words, &next);
            LM_PUSH(arena, *list, *count, next);
        }
    return LAMINA_OK;
}
