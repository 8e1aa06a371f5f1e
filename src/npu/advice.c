/* An estimate's findings: each cause with its fix, and what the fixed network would take. */
#include "base/map.h"
#include "npu/estimate.h"
#include "report/findings.h"
#include "report/text.h"

/* Each estimate of a fix plans the whole network again, so later causes get an upper bound instead. */
enum { MOST_SUPPOSITIONS = 16 };

typedef struct adviser {
    lm_report *report;
    const lm_npu_network *network;
    lm_arena scratch;
    lm_npu_time now;
    const char *model, *target; /* as they may stand in a command */
    lm_tail tail;
    bool advised_cut, advised_quantising;
    int suppositions;
} adviser;

static lamina_status blame(const adviser *self, lm_finding *finding, int step) {
    LM_PUSH(self->report->arena, finding->layers, finding->layer_count, step);
    return LAMINA_OK;
}

static double time_in(const adviser *self, const lm_finding *finding) {
    double us = 0;
    for (int i = 0; i < finding->layer_count; i++)
        us += lm_known_or(self->report->layers[finding->layers[i]].time_us, 0);
    return us;
}

static lamina_status add(const adviser *self, lm_finding finding, const char *text) {
    LM_ALLOCATED(finding.text = text);
    LM_PUSH(self->report->arena, self->report->findings, self->report->finding_count, finding);
    return LAMINA_OK;
}

static bool fails_on_types(const adviser *self, int step) {
    const lm_operation *lead = self->network->steps[step]->lead;
    const lm_precision precision = lm_precision_of(lead);
    const bool real = precision == LM_IN_FLOAT16 || precision == LM_IN_FLOAT32 || precision == LM_IN_HYBRID;
    return (self->report->layers[step].unit == LM_UNIT_GPU && (real || lead->traits.of[LM_HAS_PER_CHANNEL] == 1)) ||
           (lead->unmet &&
            (lead->unmet->property == LM_HAS_PER_CHANNEL || (lead->unmet->property == LM_HAS_PRECISION && real)));
}

static lamina_status advise_quantising(adviser *self) {
    lm_finding finding = {.kind = LM_FINDING_FALLBACK};
    const lm_layer *example = NULL;
    int on_cpu = 0;
    for (int i = 0; i < self->network->step_count; i++) {
        const lm_layer *layer = &self->report->layers[i];
        if (!fails_on_types(self, i))
            continue;
        LM_TRY(blame(self, &finding, i));
        on_cpu += layer->unit == LM_UNIT_CPU;
        example = !example && layer->macs > 0 ? layer : example;
    }
    if (!example)
        return LAMINA_OK;
    lm_npu_time fixed;
    LM_TRY(lm_npu_suppose(self->network, (lm_supposition){.quantised = true}, &self->scratch, &fixed));
    finding.saves_us = self->now.total_us - fixed.total_us;
    self->advised_quantising = true;
    const int on_gpu = finding.layer_count - on_cpu;
    const char *subject;
    LM_ALLOCATED(subject = on_cpu && on_gpu
                               ? lm_arena_printf(self->report->arena, "Layers on the CPU (%d) and the GPU (%d) are",
                                                 on_cpu, on_gpu)
                               : lm_arena_printf(self->report->arena, "Layers on the %s (%d) are",
                                                 on_cpu ? "CPU" : "GPU", finding.layer_count));
    const char *model = strcmp(self->report->kind, "int8") == 0 ? "FLOAT_MODEL" : self->model;
    return add(self, finding,
               lm_arena_printf(self->report->arena,
                               "%s off the NPU for their types, taking %s. Cause: %s. "
                               "Quantised for this target, the model would take %s: "
                               "`lamina quantize %s --calib DIR --target %s -o OUT`.",
                               subject, lm_as_time(time_in(self, &finding)).text, example->reason,
                               lm_as_time(fixed.total_us).text, model, self->target));
}

static lamina_status advise_cut(adviser *self) {
    const lm_npu_time *cut = &self->tail.time;
    lm_finding finding = {.kind = LM_FINDING_LAYOUT, .saves_us = self->now.total_us - cut->total_us};
    self->advised_cut = self->tail.nodes && finding.saves_us > LM_LEAST_GAIN * self->now.total_us;
    if (!self->advised_cut)
        return LAMINA_OK;
    for (int i = 0; i < self->network->step_count; i++)
        if (self->tail.nodes[self->network->steps[i]->lead->index] && !self->network->steps[i]->lead->on_host)
            LM_TRY(blame(self, &finding, i));
    return add(
        self, finding,
        lm_arena_printf(self->report->arena,
                        "Cut off the decode head: it costs the NPU %s, for little arithmetic. "
                        "`lamina cut %s --target %s -o OUT` leaves %s on the NPU and %s on the host, tail included.",
                        lm_as_time(time_in(self, &finding)).text, self->model, self->target,
                        lm_as_time(cut->npu_us).text, lm_as_time(cut->host_us).text));
}

/* The rows whose root causes broke one rule, or are one missing operator. */
typedef struct cause {
    lm_finding finding;
    const lm_operation *root;
    int dragged;
    bool in_tail;
} cause;

static lamina_status suppose_replaced(adviser *self, lm_finding *finding) {
    finding->upper_bound = self->suppositions++ >= MOST_SUPPOSITIONS;
    finding->saves_us = time_in(self, finding);
    if (finding->upper_bound)
        return LAMINA_OK;
    bool *replaced;
    lm_npu_time fixed;
    LM_NEW(self->report->arena, replaced, self->network->graph->node_count);
    for (int i = 0; i < finding->layer_count; i++)
        replaced[self->network->steps[finding->layers[i]]->lead->index] = true;
    LM_TRY(lm_npu_suppose(self->network, (lm_supposition){.replaced = replaced}, &self->scratch, &fixed));
    finding->saves_us = fmax(0, self->now.total_us - fixed.total_us);
    return LAMINA_OK;
}

static lamina_status advise_on(adviser *self, cause *found) {
    lm_arena *arena = self->report->arena;
    lm_finding *finding = &found->finding;
    const lm_rule *rule = found->root->rule;
    const int roots = finding->layer_count - found->dragged;
    const char *fix =
        rule && rule->fix ? rule->fix : "Export the model with operators that the target takes in their place.";
    if (found->in_tail && self->advised_cut) {
        finding->saves_us = NAN;
        fix = "The cut leaves this to the host.";
    } else if (found->in_tail && !(rule && rule->fix)) {
        finding->saves_us = fmax(0, self->now.total_us - self->tail.time.total_us);
        LM_ALLOCATED(fix = lm_arena_printf(arena,
                                           "No layer with weights follows, so `lamina cut %s --target %s -o OUT` takes "
                                           "it out of the NPU's file.",
                                           self->model, self->target));
    } else {
        LM_TRY(suppose_replaced(self, finding));
    }
    const char *dragged =
        found->dragged ? lm_arena_printf(arena, " and drag%s %d more along", roots == 1 ? "s" : "", found->dragged)
                       : "";
    LM_ALLOCATED(dragged);
    return add(self, *finding,
               lm_arena_printf(arena, "%d node%s, from %s, fall%s back to the CPU%s, taking %s. Cause: %s. %s", roots,
                               lm_plural(roots), found->root->node->name, roots == 1 ? "s" : "", dragged,
                               lm_as_time(time_in(self, finding)).text, found->root->reason, fix));
}

static lamina_status advise_on_fallbacks(adviser *self) {
    lm_arena *arena = self->report->arena;
    lm_map by_key = {0};
    cause **causes = NULL;
    int count = 0;
    for (int i = 0; i < self->network->step_count; i++) {
        const lm_operation *lead = self->network->steps[i]->lead, *root = lead->root ? lead->root : lead;
        if (!lead->on_host || (self->advised_quantising && fails_on_types(self, i)))
            continue;
        const char *key = root->rule ? root->rule->entry.name : root->reason;
        cause *found = lm_map_get(&by_key, key);
        if (!found) {
            LM_NEW(arena, found, 1);
            *found = (cause){.finding.kind = LM_FINDING_FALLBACK, .root = root, .in_tail = self->tail.nodes};
            LM_TRY(lm_map_put(&by_key, arena, key, found));
            LM_PUSH(arena, causes, count, found);
        }
        found->dragged += lead != found->root && lead->root;
        found->in_tail = found->in_tail && self->tail.nodes[lead->index];
        LM_TRY(blame(self, &found->finding, i));
    }
    for (int i = 0; i < count; i++)
        LM_TRY(advise_on(self, causes[i]));
    return LAMINA_OK;
}

static lamina_status own_up_to_uncosted(const adviser *self) {
    lm_finding finding = {.kind = LM_FINDING_UNCOSTED, .saves_us = NAN};
    for (int i = 0; i < self->network->step_count; i++)
        if (!self->network->steps[i]->lead->costed)
            LM_TRY(blame(self, &finding, i));
    if (!finding.layer_count)
        return LAMINA_OK;
    return add(
        self, finding,
        lm_arena_printf(self->report->arena,
                        "The total leaves out %d node%s whose work is not known before a run. Cut the model before "
                        "that point, and time the tail on the host with `lamina profile`.",
                        finding.layer_count, lm_plural(finding.layer_count)));
}

static lamina_status advise(adviser *self) {
    LM_TRY(lm_find_tail(self->network, &self->scratch, &self->tail));
    LM_TRY(advise_quantising(self));
    LM_TRY(advise_cut(self));
    LM_TRY(advise_on_fallbacks(self));
    return own_up_to_uncosted(self);
}

lamina_status lm_report_advise(lm_report *report, const lm_npu_network *network) {
    adviser self = {.report = report,
                    .network = network,
                    .now = lm_npu_time_of(network),
                    .model = lm_word_in_command(report->model, "MODEL"),
                    .target = lm_word_in_command(network->target->given, "TARGET")};
    const lamina_status status = advise(&self);
    lm_arena_free(&self.scratch);
    return status;
}
