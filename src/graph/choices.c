#include "graph/choices.h"

#include <string.h>

#include "base/map.h"

static uint64_t with_shape(uint64_t key, const lm_tensor *tensor) {
    const int rank = tensor ? tensor->shape.rank : 0;
    return rank > 0 ? lm_hash(key, tensor->shape.dim, (size_t)rank * sizeof(int64_t)) : key;
}

uint64_t lm_choice_key(const lm_node *node, const char *topic, int count) {
    const uint64_t key = lm_hash_text(lm_hash_text((uint64_t)count, topic), node->name);
    return with_shape(with_shape(key, node->input_count ? node->input[0] : NULL), node->output[0]);
}

/* Where the key is, or else belongs. */
static int place_of(const lm_choices *choices, uint64_t key) {
    int low = 0;
    for (int high = choices->count; low < high;) {
        const int middle = (low + high) / 2;
        if (choices->items[middle].key < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

lamina_status lm_choices_entry(lm_choices *choices, uint64_t key, lm_choice **choice) {
    const int at = place_of(choices, key);
    if (at == choices->count || choices->items[at].key != key) {
        LM_PUSH(&choices->arena, choices->items, choices->count, (lm_choice){0});
        memmove(&choices->items[at + 1], &choices->items[at], (size_t)(choices->count - 1 - at) * sizeof(lm_choice));
        choices->items[at] = (lm_choice){.key = key};
    }
    *choice = &choices->items[at];
    return LAMINA_OK;
}

int lm_choose(lm_choices *choices, const lm_node *node, const char *topic, int count) {
    if (!choices || count < 2 || (!choices->count && !choices->is_searching))
        return 0;
    const uint64_t key = lm_choice_key(node, topic, count);
    lm_choice *choice;
    if (choices->is_searching && lm_choices_entry(choices, key, &choice) == LAMINA_OK && !choice->node) {
        choice->node = lm_arena_string(&choices->arena, node->name);
        choice->count = count;
        choice->variant = 0;
    }
    const int at = place_of(choices, key);
    return !choices->is_untuned && at < choices->count && choices->items[at].key == key &&
                   choices->items[at].variant < count
               ? choices->items[at].variant
               : 0;
}
