#include "zoo/zoo.h"

#include <string.h>

#include "zoo/layers.h"

#define PREFIX "zoo:"

static const struct {
    const char *name;
    void (*define)(lm_net *net);
    bool quantised;
} networks[] = {
    {PREFIX "mobilenet_v2", lm_define_mobilenet_v2, false},
    {PREFIX "mobilenet_v2_int8", lm_define_mobilenet_v2, true},
    {PREFIX "ssd_mobilenet_v1", lm_define_ssd_mobilenet_v1, false},
    {PREFIX "ssd_mobilenet_v1_int8", lm_define_ssd_mobilenet_v1, true},
    {PREFIX "yolov5n", lm_define_yolov5n, false},
    {PREFIX "yolov5n_int8", lm_define_yolov5n, true},
};

bool lm_zoo_is_name(const char *path) {
    return strncmp(path, PREFIX, strlen(PREFIX)) == 0;
}

const char *lm_zoo_name(int index) {
    return index >= 0 && index < LM_COUNT(networks) ? networks[index].name : NULL;
}

static lamina_status build(lm_arena *arena, int index, lm_graph **graph) {
    static const char weights[] = "random";
    LM_TRY(lm_graph_create(arena, networks[index].name, graph));
    (*graph)->producer = "Lamina";
    lm_net net = {.builder.graph = *graph, .quantised = networks[index].quantised};
    networks[index].define(&net);
    LM_TRY(net.builder.status);
    return lm_graph_set_metadata(*graph, "weights", weights, strlen(weights));
}

lamina_status lm_zoo_build(lm_arena *arena, const char *path, lm_graph **graph) {
    for (int i = 0; i < LM_COUNT(networks); i++)
        if (strcmp(networks[i].name, path) == 0)
            return build(arena, i, graph);
    lm_error_set("%s: no such built-in network; there are", path);
    for (int i = 0; i < LM_COUNT(networks); i++)
        lm_error_append("%s %s", i ? "," : "", networks[i].name);
    return LAMINA_ERROR_ARGUMENT;
}
