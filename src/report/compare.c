#include "report/compare.h"

#include "base/map.h"
#include "base/sets.h"
#include "report/match.h"
#include "report/roles.h"

/* A difference counts when it is this many times the two sides' combined spread. */
static const double noise_factor = 2;

const char *lm_verdict_name(lm_verdict verdict) {
    static const char *const names[] = {"", "noise unknown", "within noise", "faster", "slower"};
    return names[verdict];
}

/* The rows of both reports are numbered through, the first's first. */
typedef struct row_list {
    int *rows;
    int count;
} row_list;

/* The rows of each side that mention one name. */
typedef struct mentions {
    row_list as_node[2], as_tensor[2];
} mentions;

typedef struct matcher {
    lm_arena *arena;
    lm_map by_key;
    mentions **all;
    int count;
    int *parents; /* the groups, as sets of rows */
} matcher;

static lamina_status mention(matcher *self, const char *name, int side, bool tensor, int row) {
    if (!name || !*name)
        return LAMINA_OK;
    const char *key;
    LM_ALLOCATED(key = lm_match_key(self->arena, name));
    mentions *found = lm_map_get(&self->by_key, key);
    if (!found) {
        LM_NEW(self->arena, found, 1);
        LM_TRY(lm_map_put(&self->by_key, self->arena, key, found));
        LM_PUSH(self->arena, self->all, self->count, found);
    }
    row_list *list = tensor ? &found->as_tensor[side] : &found->as_node[side];
    LM_PUSH(self->arena, list->rows, list->count, row);
    return LAMINA_OK;
}

static lamina_status mention_layer(matcher *self, const lm_layer *layer, int side, int row) {
    for (int i = 0; i < layer->origin.count; i++)
        LM_TRY(mention(self, layer->origin.items[i], side, false, row));
    for (int i = 0; i < layer->tensors.count; i++)
        LM_TRY(mention(self, layer->tensors.items[i], side, true, row));
    if (layer->origin.count || !layer->name || !*layer->name)
        return LAMINA_OK;
    if (lm_role_multiplies(lm_layer_role(layer))) /* a piece of a node that a later layer completes */
        return mention(self, layer->name, side, false, row);
    /* Another step with no source node, such as a layout change, can match only its own like. */
    const char *step;
    LM_ALLOCATED(step = lm_arena_printf(self->arena, "step %s", layer->name));
    return mention(self, step, side, false, row);
}

static void join(const matcher *self, row_list one, row_list other) {
    for (int i = 0; one.count && other.count && i < one.count + other.count; i++)
        lm_sets_join(self->parents, one.rows[0], i < one.count ? one.rows[i] : other.rows[i - one.count]);
}

/* A name is taken for a tensor's only where the other side has no node of that name. */
static void join_mentions(const matcher *self, const mentions *name) {
    for (int side = 0; side < 2; side++)
        join(self, name->as_node[side], name->as_node[side]);
    join(self, name->as_node[0], name->as_node[1].count ? name->as_node[1] : name->as_tensor[1]);
    if (!name->as_node[0].count)
        join(self, name->as_node[1], name->as_tensor[0]);
}

static lm_verdict judge(const lm_group *group) {
    const double change_us = lm_group_change_us(group);
    const double variance = lm_known_sum(pow(group->sides[0].spread_us, 2), pow(group->sides[1].spread_us, 2));
    if (!lm_known(change_us))
        return LM_VERDICT_NONE;
    if (!lm_known(variance))
        return LM_VERDICT_NOISE_UNKNOWN;
    if (fabs(change_us) <= noise_factor * sqrt(variance))
        return LM_VERDICT_WITHIN_NOISE;
    return change_us < 0 ? LM_VERDICT_FASTER : LM_VERDICT_SLOWER;
}

static lamina_status add_to_side(lm_side *side, const lm_layer *layer, int index, lm_arena *arena) {
    side->time_us = lm_known_sum(side->time_us, layer->time_us);
    side->spread_us = lm_known_sum(side->spread_us, layer->spread_us); /* neighbours slow down together */
    side->macs = lm_known_sum(side->macs, layer->macs);
    LM_PUSH(arena, side->layers, side->count, index);
    return LAMINA_OK;
}

/* Leaves each group at its first row's number in `groups`. */
static lamina_status gather(const matcher *self, const lm_comparison *comparison, lm_group **groups, int rows) {
    static const lm_side empty = {.time_us = NAN, .spread_us = NAN, .macs = NAN};
    lm_group **of_root;
    LM_NEW(self->arena, of_root, rows);
    for (int side = 0, row = 0; side < 2; side++) {
        for (int i = 0; i < comparison->reports[side]->layer_count; i++, row++) {
            const lm_layer *layer = &comparison->reports[side]->layers[i];
            lm_group **group = &of_root[lm_set_of(self->parents, row)];
            if (!*group) {
                LM_NEW(self->arena, *group, 1);
                **group = (lm_group){layer->origin.count ? layer->origin.items[0] : layer->name, {empty, empty}, 0};
                groups[row] = *group;
            }
            LM_TRY(add_to_side(&(*group)->sides[side], layer, i, self->arena));
        }
    }
    return LAMINA_OK;
}

static void add_group(lm_comparison *comparison, lm_group *group, bool matched) {
    group->verdict = judge(group);
    comparison->groups[comparison->group_count++] = *group;
    comparison->matched_count += matched;
    for (int side = 0; side < 2; side++) {
        for (int i = 0; i < group->sides[side].count; i++) {
            const lm_layer *layer = &comparison->reports[side]->layers[group->sides[side].layers[i]];
            const bool convolution = lm_layer_role(layer) == LM_ROLE_CONVOLUTION;
            comparison->matched_layers[side] += matched;
            comparison->convolutions[side] += convolution;
            comparison->matched_convolutions[side] += matched && convolution;
        }
    }
}

lamina_status lm_compare(const lm_report *first, const lm_report *second, lm_comparison *comparison) {
    *comparison = (lm_comparison){.reports = {first, second}, .total.name = "Total"};
    const int rows = first->layer_count + second->layer_count;
    matcher self = {.arena = first->arena};
    lm_group **groups;
    LM_TRY(lm_sets_create(self.arena, rows, &self.parents));
    LM_NEW(self.arena, groups, rows);
    LM_NEW(self.arena, comparison->groups, rows);
    for (int side = 0, row = 0; side < 2; side++) {
        const lm_report *report = comparison->reports[side];
        comparison->total.sides[side] =
            (lm_side){.time_us = report->total_us, .spread_us = report->latency.spread_us, .macs = report->macs};
        for (int i = 0; i < report->layer_count; i++, row++)
            LM_TRY(mention_layer(&self, &report->layers[i], side, row));
    }
    comparison->total.verdict = judge(&comparison->total);
    for (int i = 0; i < self.count; i++)
        join_mentions(&self, self.all[i]);
    LM_TRY(gather(&self, comparison, groups, rows));
    for (int matched = 1; matched >= 0; matched--)
        for (int row = 0; row < rows; row++)
            if (groups[row] && matched == (groups[row]->sides[0].count && groups[row]->sides[1].count))
                add_group(comparison, groups[row], matched);
    return LAMINA_OK;
}
