#include <string.h>

#include "graph/graph.h"

static lm_attr *find_by_name(const lm_node *node, const char *name) {
    for (int i = 0; i < node->attr_count; i++)
        if (strcmp(node->attrs[i].name, name) == 0)
            return &node->attrs[i];
    return NULL;
}

const lm_attr *lm_attr_find(const lm_node *node, const char *name, lm_attr_kind kind) {
    const lm_attr *attr = find_by_name(node, name);
    return attr && attr->kind == kind ? attr : NULL;
}

int64_t lm_attr_int(const lm_node *node, const char *name, int64_t fallback) {
    const lm_attr *attr = lm_attr_find(node, name, LM_ATTR_INTS);
    return attr && attr->count ? attr->ints[0] : fallback;
}

float lm_attr_float(const lm_node *node, const char *name, float fallback) {
    const lm_attr *attr = lm_attr_find(node, name, LM_ATTR_FLOATS);
    return attr && attr->count ? attr->floats[0] : fallback;
}

const char *lm_attr_string(const lm_node *node, const char *name, const char *fallback) {
    const lm_attr *attr = lm_attr_find(node, name, LM_ATTR_STRINGS);
    return attr && attr->count ? attr->strings[0] : fallback;
}

lamina_status lm_attr_set(lm_node *node, lm_arena *arena, lm_attr attr) {
    lm_attr *old = find_by_name(node, attr.name);
    if (old)
        *old = attr;
    else
        LM_PUSH(arena, node->attrs, node->attr_count, attr);
    return LAMINA_OK;
}

lamina_status lm_attr_set_ints(lm_node *node, lm_arena *arena, const char *name, const int64_t *values, int count) {
    lm_attr attr = {.name = name, .kind = LM_ATTR_INTS, .count = count};
    LM_ALLOCATED(attr.ints = lm_arena_copy(arena, values, (size_t)count, sizeof *values));
    return lm_attr_set(node, arena, attr);
}

lamina_status lm_attr_set_int(lm_node *node, lm_arena *arena, const char *name, int64_t value) {
    return lm_attr_set_ints(node, arena, name, &value, 1);
}

lamina_status lm_attr_set_float(lm_node *node, lm_arena *arena, const char *name, float value) {
    lm_attr attr = {.name = name, .kind = LM_ATTR_FLOATS, .count = 1};
    LM_ALLOCATED(attr.floats = lm_arena_copy(arena, &value, 1, sizeof value));
    return lm_attr_set(node, arena, attr);
}

lamina_status lm_attr_set_string(lm_node *node, lm_arena *arena, const char *name, const char *value) {
    lm_attr attr = {.name = name, .kind = LM_ATTR_STRINGS, .count = 1};
    LM_ALLOCATED(attr.strings = lm_arena_copy(arena, &value, 1, sizeof(const char *)));
    return lm_attr_set(node, arena, attr);
}
