#include "task/cut.h"

#include <string.h>

#include "base/text.h"
#include "format/format.h"
#include "graph/cut.h"
#include "npu/estimate.h"
#include "task/estimate.h"
#include "task/json.h"

enum { HEAD, TAIL, PARTS };
enum { TEXT, JSON };
static const char *const formats[] = {[TEXT] = "text", [JSON] = "json", NULL};

typedef struct cutter {
    const lm_cut_options *options;
    lm_model_inputs model;
    const lm_tensor **at;
    int count;
    lm_graph *parts[PARTS];
    const char *paths[PARTS];
} cutter;

/* A name is a tensor's, or else a node's, which stands for its outputs. */
static lamina_status add_name(cutter *self, const char *name, bool *found) {
    const lm_graph *graph = self->model.graph;
    const lm_tensor *tensor = lm_graph_find_tensor(graph, name);
    *found = tensor;
    if (tensor)
        LM_PUSH(&self->model.arena, self->at, self->count, tensor);
    for (int n = 0; n < graph->node_count && !*found; n++) {
        const lm_node *node = graph->nodes[n];
        *found = strcmp(node->name, name) == 0;
        for (int i = 0; i < node->output_count && *found; i++)
            if (node->output[i])
                LM_PUSH(&self->model.arena, self->at, self->count, node->output[i]);
    }
    return LAMINA_OK;
}

/* The list is tried whole first, since a name may hold a comma. */
static lamina_status add_names(cutter *self, const char *list) {
    bool whole, found;
    char *rest = lm_arena_string(&self->model.arena, list);
    LM_ALLOCATED(rest);
    LM_TRY(add_name(self, list, &whole));
    while (!whole && rest) {
        const char *name = strsep(&rest, ",");
        name += strspn(name, " ");
        LM_TRY(add_name(self, name, &found));
        if (!found)
            return lm_fail(LAMINA_ERROR_ARGUMENT,
                           "%s: no tensor or node is called '%s'; 'lamina inspect --fuse none' lists the nodes",
                           self->model.path, name);
    }
    return LAMINA_OK;
}

static lamina_status ask_target(cutter *self, const lm_task_io *io) {
    lm_model_inputs *model = &self->model;
    lm_target *target;
    lm_npu_network network;
    lm_tail tail;
    LM_TRY(lm_target_load(&model->arena, self->options->target, &target));
    LM_TRY(lm_model_inputs_plan(model, target, io, &network));
    lm_arena scratch = {0};
    const lamina_status status = lm_find_tail(&network, &scratch, &tail);
    lm_arena_free(&scratch);
    LM_TRY(status);
    LM_REQUIRE(tail.nodes, "%s: no cut helps on %s; `lamina estimate` lists what would", model->path, target->name);
    for (int i = 0; i < tail.boundary_count; i++)
        LM_PUSH(&model->arena, self->at, self->count, model->graph->tensors[tail.boundary[i]->id]);
    return LAMINA_OK;
}

static lamina_status name_files(cutter *self) {
    const char *head = self->options->common.output, *tail = self->options->tail;
    const char *dot = strrchr(basename(head), '.'), *end = dot ? dot : head + strlen(head);
    if (!tail)
        LM_ALLOCATED(tail = lm_arena_printf(&self->model.arena, "%.*s.tail%s", (int)(end - head), head, end));
    if (strcmp(head, tail) == 0 || lm_same_file(head, tail))
        return lm_fail(LAMINA_ERROR_ARGUMENT, "%s: the head and the tail need a file each", head);
    self->paths[HEAD] = head;
    self->paths[TAIL] = tail;
    for (int part = HEAD; part < PARTS; part++)
        LM_TRY(lm_check_model_output(&self->options->common, self->model.graph, self->paths[part]));
    return LAMINA_OK;
}

/* A file must state the types of its inputs and outputs, and few state those of the tensors within. Extents that were
 * inferred from a default for a free dimension are not the model's, and stay free. */
static lamina_status describe_boundary(cutter *self) {
    lm_model_inputs *model = &self->model;
    bool fixed = true;
    for (int i = 0; i < model->graph->input_count; i++)
        fixed &= lm_shape_is_known(&model->graph->inputs[i]->shape);
    lm_graph *inferred = NULL;
    for (int i = 0; i < self->parts[HEAD]->output_count; i++) {
        lm_tensor *port = self->parts[HEAD]->outputs[i], *twin = self->parts[TAIL]->tensors[port->id];
        if (port->type != LAMINA_TYPE_UNKNOWN && port->shape.rank >= 0)
            continue;
        if (!inferred) {
            LM_TRY(lm_model_inputs_settle(model, NULL));
            LM_TRY(lm_model_inputs_infer(model, &inferred));
        }
        port->type = inferred->tensors[port->id]->type;
        port->shape = inferred->tensors[port->id]->shape;
        if (port->type == LAMINA_TYPE_UNKNOWN)
            return lm_unsupported("%s: the type of '%s' is not known before the model runs; cut it earlier",
                                  model->path, port->name);
        for (int axis = 0; axis < port->shape.rank && !fixed; axis++)
            port->shape.dim[axis] = -1;
        twin->type = port->type;
        twin->shape = port->shape;
    }
    return LAMINA_OK;
}

/* The head takes photos as the whole did, and the tail is decoded as the whole was. */
static lamina_status record_recipe(cutter *self) {
    lm_recipe whole;
    LM_TRY(lm_model_inputs_recipe(&self->model, self->model.graph, &whole));
    LM_TRY(lm_recipe_record(&(lm_recipe){.preprocess = whole.preprocess}, self->parts[HEAD]));
    whole.preprocess.stated = false;
    return lm_recipe_record(&whole, self->parts[TAIL]);
}

/* Neither file appears until both are written. */
static lamina_status write_parts(cutter *self) {
    lm_output outputs[PARTS] = {0};
    lamina_status status = LAMINA_OK;
    for (int part = HEAD; part < PARTS && status == LAMINA_OK; part++) {
        lm_bytes content;
        status = lm_model_serialize(&self->model.arena, self->parts[part], &content);
        if (status == LAMINA_OK)
            status = lm_output_open(&outputs[part], self->paths[part]);
        if (status == LAMINA_OK && (fwrite(content.data, 1, content.size, outputs[part].stream) != content.size ||
                                    fflush(outputs[part].stream) != 0))
            status = lm_fail(LAMINA_ERROR_IO, "%s: %m", self->paths[part]);
    }
    return lm_output_close(&outputs[HEAD], lm_output_close(&outputs[TAIL], status));
}

static bool was_asked_for(const cutter *self, const lm_tensor *port) {
    for (int i = 0; i < self->count; i++)
        if (self->at[i]->id == port->id)
            return true;
    return false;
}

static void print_parts(const cutter *self, FILE *stream) {
    for (int part = HEAD; part < PARTS; part++) {
        fputs(part == HEAD ? "head  " : "tail  ", stream);
        lm_text_write(stream, self->paths[part]);
        fprintf(stream, "  %d of %d nodes\n", self->parts[part]->node_count, self->model.graph->node_count);
        for (int i = 0; i < self->parts[HEAD]->output_count && part == HEAD; i++) {
            const lm_tensor *port = self->parts[HEAD]->outputs[i];
            fputs("  ", stream);
            lm_text_write(stream, port->name);
            fprintf(stream, "  %s %s%s\n", lamina_type_name(port->type), lm_shape_format(&port->shape).text,
                    was_asked_for(self, port) ? "" : "  (added: the tail needs it)");
        }
    }
}

static lamina_status print_json(const cutter *self, FILE *stream) {
    json_t *boundary = json_array();
    json_t *document = json_pack("{so so si si so}", "head", lm_json_text(self->paths[HEAD]), "tail",
                                 lm_json_text(self->paths[TAIL]), "head_nodes", self->parts[HEAD]->node_count,
                                 "tail_nodes", self->parts[TAIL]->node_count, "boundary", boundary);
    LM_ALLOCATED(document);
    lamina_status status = LAMINA_OK;
    for (int i = 0; i < self->parts[HEAD]->output_count && status == LAMINA_OK; i++) {
        const lm_tensor *port = self->parts[HEAD]->outputs[i];
        status = lm_json_append(
            boundary, json_pack("{so ss ss sb}", "name", lm_json_text(port->name), "type", lamina_type_name(port->type),
                                "shape", lm_shape_format(&port->shape).text, "added", !was_asked_for(self, port)));
    }
    if (status == LAMINA_OK)
        status = lm_json_print(stream, document);
    json_decref(document);
    return status;
}

static lamina_status cut(cutter *self, lm_task_io *io) {
    const lm_cut_options *options = self->options;
    lm_model_inputs *model = &self->model;
    if (!options->outputs.count == !options->target || !options->common.output)
        return lm_fail(LAMINA_ERROR_ARGUMENT,
                       "say where to cut with --outputs NAMES or --target NAME, and the head's file with -o OUT");
    int format;
    LM_TRY(lm_task_format(&(lm_task_options){.format = options->common.format}, formats, &format));
    LM_TRY(lm_model_inputs_open(model, options->common.operands.items[0], &options->common));
    LM_TRY(name_files(self));
    for (int i = 0; i < options->outputs.count; i++)
        LM_TRY(add_names(self, options->outputs.items[i]));
    if (options->target)
        LM_TRY(ask_target(self, io));
    LM_TRY_IN(lm_graph_cut(model->graph, self->at, self->count, &model->arena, &self->parts[HEAD], &self->parts[TAIL]),
              "%s", model->path);
    LM_TRY(describe_boundary(self));
    LM_TRY(record_recipe(self));
    LM_TRY(write_parts(self));
    if (format == JSON)
        return print_json(self, io->out);
    print_parts(self, io->out);
    return LAMINA_OK;
}

lamina_status lm_task_cut(const lm_cut_options *options, lm_task_io *io) {
    cutter self = {.options = options};
    const lamina_status status = cut(&self, io);
    lm_model_inputs_close(&self.model);
    return status;
}
