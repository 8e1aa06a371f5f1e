#include "vision/ultralytics.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

enum { MAX_SIDE = 16384 };

/* The text of a value, spelt as Python does, and of whatever follows it; "" when absent. */
static const char *field(const lm_graph *graph, const char *key, const char *quoted_key) {
    static const char *const files[] = {"temp_meta.txt", "meta.txt"};
    const lm_metadata *entry = lm_graph_metadata(graph, key);
    if (entry)
        return (const char *)entry->value.data;
    for (int i = 0; i < LM_COUNT(files); i++) {
        entry = lm_graph_metadata(graph, files[i]);
        const char *found = entry ? strstr((const char *)entry->value.data, quoted_key) : NULL;
        if (found)
            return found + strlen(quoted_key);
    }
    return "";
}

#define FIELD(graph, key) field(graph, key, "'" key "': ")

/* Unescapes, in place, the quoted string that starts at `*text`, and moves past it. NULL if it has no end. */
static const char *take_string(char **text) {
    const char quote = **text;
    char *start = *text + 1, *source = start, *target = start;
    for (; *source && *source != quote; *target++ = *source++)
        source += source[0] == '\\' && source[1];
    if (!*source)
        return NULL;
    *target = '\0';
    *text = source + 1;
    return start;
}

/* The strings of "{0: 'person', 1: 'bicycle'}" or "['person', 'bicycle']". */
static lamina_status python_names(lm_arena *arena, const char *literal, lm_labels *labels) {
    if (*literal != '{' && *literal != '[')
        return LAMINA_OK;
    char *rest = lm_utf8_repair(arena, literal);
    LM_ALLOCATED(rest);
    while (*(rest += strcspn(rest, "'\"}]")) == '\'' || *rest == '"') {
        const char *name = take_string(&rest);
        if (!name)
            break;
        if (*rest != ':')
            LM_PUSH(arena, labels->names, labels->count, name);
    }
    return LAMINA_OK;
}

static lamina_status from_python(lm_arena *arena, const lm_graph *graph, lm_ultralytics *facts) {
    LM_TRY(python_names(arena, FIELD(graph, "names"), &facts->labels));
    facts->present = facts->labels.count && (*FIELD(graph, "stride") || strstr(FIELD(graph, "author"), "Ultralytics"));
    const char *task = FIELD(graph, "task"), *size = FIELD(graph, "imgsz");
    task += *task == '\'';
    if (*task)
        LM_ALLOCATED(facts->task = lm_arena_substring(arena, task, strcspn(task, "'")));
    facts->finished =
        !strncmp(FIELD(graph, "end2end"), "True", strlen("True")) || strstr(FIELD(graph, "args"), "'nms': True");
    for (char *end; *size == '[' || *size == ','; size = end)
        facts->size = (int)lm_clamp(strtol(size + 1, &end, 10), facts->size, MAX_SIDE);
    return LAMINA_OK;
}

static lamina_status from_json(lm_arena *arena, json_t *root, lm_ultralytics *facts) {
    const json_t *names = json_object_get(root, "names");
    for (int index = 0;; index++) {
        char key[16];
        snprintf(key, sizeof key, "%d", index);
        const char *name = json_string_value(json_is_array(names) ? json_array_get(names, (size_t)index)
                                                                  : json_object_get(names, key));
        if (!name)
            break;
        LM_ALLOCATED(name = lm_arena_string(arena, name));
        LM_PUSH(arena, facts->labels.names, facts->labels.count, name);
    }
    facts->present = facts->labels.count && json_object_get(root, "stride");
    const char *task = json_string_value(json_object_get(root, "task"));
    if (task)
        LM_ALLOCATED(facts->task = lm_arena_string(arena, task));
    facts->finished = json_is_true(json_object_get(root, "end2end")) ||
                      json_is_true(json_object_get(json_object_get(root, "args"), "nms"));
    const json_t *size = json_object_get(root, "imgsz");
    for (size_t i = 0; i < json_array_size(size); i++)
        facts->size = (int)lm_clamp(json_integer_value(json_array_get(size, i)), facts->size, MAX_SIDE);
    return LAMINA_OK;
}

lamina_status lm_ultralytics_of(lm_arena *arena, const lm_graph *graph, lm_ultralytics *facts) {
    *facts = (lm_ultralytics){0};
    const lm_metadata *file = lm_graph_metadata(graph, "metadata.json");
    json_t *root = file ? json_loadb((const char *)file->value.data, file->value.size, 0, NULL) : NULL;
    const lamina_status status = root ? from_json(arena, root, facts) : from_python(arena, graph, facts);
    json_decref(root);
    if (!facts->present)
        *facts = (lm_ultralytics){.labels = facts->labels};
    return status;
}
