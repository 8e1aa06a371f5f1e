/* Replaces calls of a model's own functions by their bodies, message for message, before the graph is read. */
#include "base/map.h"
#include "format/onnx/message.h"

enum { MAX_CALL_DEPTH = 64, MAX_GROWTH = 1024, MIN_BUDGET = 32 << 20, MAX_BUDGET = 1 << 30, NODE_BYTES = 512 };

typedef struct expansion {
    lm_arena *arena;
    lm_arena scratch;
    lm_map functions; /* by identity_of */
    int64_t bytes_left;
    int node_count, call_count;
} expansion;

/* One call being expanded; the model's own graph has no function and keeps its names. */
typedef struct call_frame {
    expansion *inliner;
    const onnx_function *function;
    const onnx_node *call; /* in its caller's final names and attributes */
    const char *prefix;    /* makes the body's names unique */
    lm_map names;
    int depth;
} call_frame;

typedef struct node_list {
    onnx_node **nodes;
    size_t count;
} node_list;

static lamina_status expand_graph(call_frame *frame, onnx_graph **graph, int depth);

/* Functions that call others several times can make a small file stand for any amount of work. */
static lamina_status spend(expansion *inliner, size_t bytes) {
    inliner->bytes_left -= (int64_t)bytes;
    if (inliner->bytes_left < 0)
        return lm_fail(LAMINA_ERROR_LIMIT, "functions expand past the limit of %d times the file's size, or %d MiB",
                       MAX_GROWTH, MAX_BUDGET >> 20);
    return LAMINA_OK;
}

/* Points `pointer` at a copy of its `count` items, which may then be changed. */
#define UNSHARE(inliner, pointer, count) \
    do { \
        LM_TRY(spend(inliner, (count) * sizeof(__typeof__(*(pointer))))); \
        LM_ALLOCATED((pointer) = lm_arena_copy((inliner)->arena, pointer, count, sizeof(__typeof__(*(pointer))))); \
    } while (0)

static char *identity_of(expansion *inliner, const char *domain, const char *name, const char *overload) {
    return lm_arena_printf(&inliner->scratch, "%s\n%s\n%s", domain, name, overload);
}

static lamina_status rename_tensor(call_frame *frame, char **name) {
    if (!frame->function || !**name)
        return LAMINA_OK;
    char *renamed = lm_map_get(&frame->names, *name);
    if (!renamed) {
        LM_ALLOCATED(renamed = lm_arena_printf(frame->inliner->arena, "%s%s", frame->prefix, *name));
        LM_TRY(lm_map_put(&frame->names, &frame->inliner->scratch, *name, renamed));
    }
    LM_TRY(spend(frame->inliner, strlen(*name) + strlen(renamed)));
    *name = renamed;
    return LAMINA_OK;
}

static lamina_status rename_tensors(call_frame *frame, char ***names, size_t count) {
    UNSHARE(frame->inliner, *names, count);
    for (size_t i = 0; i < count; i++)
        LM_TRY(rename_tensor(frame, &(*names)[i]));
    return LAMINA_OK;
}

static lamina_status rename_values(call_frame *frame, onnx_value ***values, size_t count) {
    UNSHARE(frame->inliner, *values, count);
    for (size_t i = 0; i < count; i++) {
        UNSHARE(frame->inliner, (*values)[i], 1);
        LM_TRY(rename_tensor(frame, &(*values)[i]->name));
    }
    return LAMINA_OK;
}

/* Leaves NULL for a reference to an attribute that the call does not set and that has no default. */
static lamina_status bind_attribute(call_frame *frame, onnx_attribute **attribute, int depth) {
    const onnx_attribute *written = *attribute;
    const onnx_function *function = frame->function;
    if (function && *written->ref_attr_name) {
        LM_TRY(spend(frame->inliner, frame->call->n_attribute + function->n_attribute_proto));
        *attribute = lm_onnx_find_attribute(frame->call->attribute, frame->call->n_attribute, written->ref_attr_name);
        if (!*attribute)
            *attribute =
                lm_onnx_find_attribute(function->attribute_proto, function->n_attribute_proto, written->ref_attr_name);
        if (!*attribute)
            return LAMINA_OK;
        if ((*attribute)->g)
            return lm_unsupported("function \"%s\" takes a subgraph as an attribute", function->name);
    }
    UNSHARE(frame->inliner, *attribute, 1);
    (*attribute)->name = written->name;
    LM_TRY(spend(frame->inliner, (*attribute)->s.len + (*attribute)->n_strings * NODE_BYTES));
    return written->g && (*attribute)->g ? expand_graph(frame, &(*attribute)->g, depth + 1) : LAMINA_OK;
}

static lamina_status instantiate_node(call_frame *frame, onnx_node *node, int depth) {
    LM_TRY(rename_tensors(frame, &node->input, node->n_input));
    LM_TRY(rename_tensors(frame, &node->output, node->n_output));
    if (frame->function && *node->name)
        LM_ALLOCATED(node->name = lm_arena_printf(frame->inliner->arena, "%s%s", frame->prefix, node->name));
    LM_TRY(spend(frame->inliner, NODE_BYTES + strlen(node->name) + strlen(node->domain) + strlen(node->op_type) +
                                     strlen(node->overload)));
    UNSHARE(frame->inliner, node->attribute, node->n_attribute);
    size_t kept = 0;
    for (size_t i = 0; i < node->n_attribute; i++) {
        LM_TRY(bind_attribute(frame, &node->attribute[i], depth));
        if (node->attribute[i])
            node->attribute[kept++] = node->attribute[i];
    }
    node->n_attribute = kept;
    return LAMINA_OK;
}

static lamina_status append_node(expansion *inliner, node_list *list, onnx_node *node) {
    if (++inliner->node_count > LM_MAX_NODES)
        return lm_onnx_too_many_nodes();
    LM_PUSH(inliner->arena, list->nodes, list->count, node);
    return LAMINA_OK;
}

/* An output that is also an input, or an earlier output, already has a name, and is copied to its second. */
static lamina_status bind_output(call_frame *callee, const char *formal, char **actual, node_list *list) {
    expansion *inliner = callee->inliner;
    char *bound = lm_map_get(&callee->names, formal);
    if (!bound)
        return lm_map_put(&callee->names, &inliner->scratch, formal, *actual);
    onnx_node *copy;
    LM_NEW(inliner->arena, copy, 1);
    lm__onnx_node__init(copy);
    copy->op_type = "Identity";
    copy->n_input = copy->n_output = 1;
    copy->output = actual;
    LM_ALLOCATED(copy->input = lm_arena_copy(inliner->arena, &bound, 1, sizeof bound));
    return append_node(inliner, list, copy);
}

static lamina_status enter(call_frame *callee, node_list *list) {
    expansion *inliner = callee->inliner;
    const onnx_function *function = callee->function;
    const onnx_node *call = callee->call;
    if (callee->depth > MAX_CALL_DEPTH)
        return lm_fail(LAMINA_ERROR_LIMIT, "function \"%s\" calls itself, or calls nest past the limit of %d deep",
                       function->name, MAX_CALL_DEPTH);
    LM_REQUIRE(call->n_input <= function->n_input && call->n_output <= function->n_output,
               "node \"%s\" has more inputs or outputs than function \"%s\"", call->name, function->name);
    LM_ALLOCATED(callee->prefix = lm_arena_printf(&inliner->scratch, "%s#%d/",
                                                  *call->name ? call->name : function->name, ++inliner->call_count));
    for (size_t i = 0; i < function->n_input; i++) {
        LM_TRY(spend(inliner, 4 * sizeof(lm_map_entry) + strlen(function->input[i])));
        char *actual = i < call->n_input ? call->input[i] : "";
        LM_TRY(lm_map_put(&callee->names, &inliner->scratch, function->input[i], actual));
    }
    for (size_t i = 0; i < call->n_output; i++)
        if (*call->output[i])
            LM_TRY(bind_output(callee, function->output[i], &call->output[i], list));
    return LAMINA_OK;
}

static lamina_status expand_nodes(call_frame *caller, onnx_node *const *nodes, size_t count, node_list *list,
                                  int depth) {
    expansion *inliner = caller->inliner;
    for (size_t i = 0; i < count; i++) {
        onnx_node *node = nodes[i];
        UNSHARE(inliner, node, 1);
        LM_TRY(instantiate_node(caller, node, depth));
        const char *identity;
        LM_ALLOCATED(identity = identity_of(inliner, node->domain, node->op_type, node->overload));
        const onnx_function *function = lm_map_get(&inliner->functions, identity);
        if (!function) {
            LM_TRY(append_node(inliner, list, node));
            continue;
        }
        call_frame callee = {.inliner = inliner, .function = function, .call = node, .depth = caller->depth + 1};
        LM_TRY(enter(&callee, list));
        LM_TRY(expand_nodes(&callee, function->node, function->n_node, list, depth));
    }
    return LAMINA_OK;
}

static lamina_status expand_graph(call_frame *frame, onnx_graph **graph, int depth) {
    if (depth > LM_MAX_GRAPH_DEPTH)
        return lm_onnx_too_deep();
    UNSHARE(frame->inliner, *graph, 1);
    onnx_graph *copy = *graph;
    LM_TRY(rename_values(frame, &copy->input, copy->n_input));
    LM_TRY(rename_values(frame, &copy->output, copy->n_output));
    LM_TRY(rename_values(frame, &copy->value_info, copy->n_value_info));
    UNSHARE(frame->inliner, copy->initializer, copy->n_initializer);
    for (size_t i = 0; frame->function && i < copy->n_initializer; i++) {
        onnx_tensor **initializer = &copy->initializer[i];
        UNSHARE(frame->inliner, *initializer, 1);
        UNSHARE(frame->inliner, (*initializer)->int32_data, (*initializer)->n_int32_data); /* narrowed in place */
        UNSHARE(frame->inliner, (*initializer)->uint64_data, (*initializer)->n_uint64_data);
        LM_TRY(rename_tensor(frame, &(*initializer)->name));
    }
    node_list list = {0};
    LM_TRY(expand_nodes(frame, copy->node, copy->n_node, &list, depth));
    copy->node = list.nodes;
    copy->n_node = list.count;
    return LAMINA_OK;
}

/* The bodies' operators become the model's, so it must import their domains. */
static lamina_status import_domains(expansion *inliner, onnx_opset *const *imports, size_t count, lm_map *known,
                                    onnx_model *model) {
    for (size_t i = 0; i < count; i++) {
        const char *domain = lm_onnx_is_standard(imports[i]->domain) ? "" : imports[i]->domain;
        if (lm_map_get(known, domain))
            continue;
        LM_TRY(lm_map_put(known, &inliner->scratch, domain, imports[i]));
        LM_PUSH(inliner->arena, model->opset_import, model->n_opset_import, imports[i]);
    }
    return LAMINA_OK;
}

static lamina_status expand_model(expansion *inliner, onnx_model *model) {
    const onnx_model original = *model;
    lm_map domains = {0};
    model->opset_import = NULL;
    model->n_opset_import = model->n_functions = 0;
    LM_TRY(import_domains(inliner, original.opset_import, original.n_opset_import, &domains, model));
    for (size_t i = 0; i < original.n_functions; i++) {
        onnx_function *function = original.functions[i];
        const char *identity;
        LM_ALLOCATED(identity = identity_of(inliner, function->domain, function->name, function->overload));
        LM_TRY(lm_map_put(&inliner->functions, &inliner->scratch, identity, function));
        LM_TRY(import_domains(inliner, function->opset_import, function->n_opset_import, &domains, model));
    }
    return expand_graph(&(call_frame){.inliner = inliner}, &model->graph, 0);
}

lamina_status lm_onnx_inline_functions(lm_arena *arena, onnx_model *model, size_t file_bytes) {
    if (!model->n_functions)
        return LAMINA_OK;
    expansion inliner = {.arena = arena,
                         .bytes_left = lm_clamp((int64_t)file_bytes * MAX_GROWTH, MIN_BUDGET, MAX_BUDGET)};
    const lamina_status status = expand_model(&inliner, model);
    lm_arena_free(&inliner.scratch);
    return status;
}
