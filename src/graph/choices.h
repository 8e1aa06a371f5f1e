/* The questions that back ends ask while they plan, and the answers that tuning found. */
#pragma once

#include "graph/graph.h"

typedef struct lm_choice {
    uint64_t key; /* of the node, its shapes, the topic and the count */
    int variant;
    /* Set when it is first asked during a search, which starts it from 0. */
    int count;
    const char *node;
    /* The search's own. */
    int tried, best;
    double tuning_us;
} lm_choice;

/* All zero is an empty set. */
typedef struct lm_choices {
    lm_arena arena;
    lm_choice *items; /* sorted by key */
    int count;
    bool is_searching; /* questions are noted as they are asked */
    bool is_untuned;   /* every answer is 0 for now */
} lm_choices;

/* Which of `count` variants to take in the matter of `topic`, such as "method". 0 is the default, and is the answer
 * until tuning finds a faster one. Every variant must be correct, and give the same integer results. `choices` may be
 * NULL. */
int lm_choose(lm_choices *choices, const lm_node *node, const char *topic, int count);

/* The key of that question. */
uint64_t lm_choice_key(const lm_node *node, const char *topic, int count);

/* The entry for `key`, which is added with variant 0 if it is new. Valid until the next is added. */
lamina_status lm_choices_entry(lm_choices *choices, uint64_t key, lm_choice **choice);
