/* rewrite_model IN OUT [OPSET]: reads a model, or builds a "zoo:" one, and writes it back, in a newer ONNX opset if one
 * is given. */
#include <stdlib.h>

#include "format/format.h"
#include "zoo/zoo.h"

static lamina_status rewrite(lm_arena *arena, const char *from, const char *to, const char *opset) {
    lm_graph *graph;
    LM_TRY(lm_zoo_is_name(from) ? lm_zoo_build(arena, from, &graph) : lm_model_read(arena, from, &graph));
    if (opset) {
        LM_TRY(lm_graph_clone(graph, arena, &graph));
        graph->opset = (int)strtol(opset, NULL, 10);
    }
    return lm_model_write(graph, to);
}

int main(int count, char **arguments) {
    if (count != 3 && count != 4) {
        fputs("usage: rewrite_model IN OUT [OPSET]\n", stderr);
        return 2;
    }
    lm_arena arena = {0};
    const lamina_status status = rewrite(&arena, arguments[1], arguments[2], arguments[3]);
    if (status != LAMINA_OK)
        fprintf(stderr, "%s\n", lamina_last_error());
    lm_arena_free(&arena);
    return status != LAMINA_OK;
}
