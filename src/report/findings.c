#include "report/findings.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/map.h"
#include "report/roles.h"
#include "report/text.h"

/* A cause that costs less than this share of the time is not worth a change. */
static const double least_share = 0.02;
/* Good kernels stay within this factor of the floor. */
static const double floor_factor = 4;

typedef struct search {
    lm_report *report;
    lm_role *roles;
    double whole_us;
    const char *model, *target; /* as they may stand in a command */
    bool own;                   /* Lamina ran or planned it, so Lamina's flags apply */
} search;

/* The layers that share a cause. */
typedef struct cause {
    int *layers;
    int count;
    double time_us;
} cause;

static lamina_status blame(const search *self, cause *found, int layer) {
    found->time_us = lm_known_sum(found->count ? found->time_us : NAN, self->report->layers[layer].time_us);
    LM_PUSH(self->report->arena, found->layers, found->count, layer);
    return LAMINA_OK;
}

static bool matters(const search *self, const cause *found) {
    return found->count && found->time_us > 0 && found->time_us >= least_share * self->whole_us;
}

static lamina_status add(const search *self, lm_finding_kind kind, const cause *found, double saves_us,
                         const char *text) {
    LM_ALLOCATED(text);
    LM_PUSH(self->report->arena, self->report->findings, self->report->finding_count,
            (lm_finding){kind, text, saves_us, lm_known(saves_us), found->layers, found->count});
    return LAMINA_OK;
}

/* Sets `text` to the commonest operators, such as "47 Bias, 35 Clamp", or to the only one. */
static lamina_status list_ops(const search *self, const cause *found, const char **text) {
    enum { SHOWN = 4 };
    lm_report subset = {.arena = self->report->arena, .layer_count = found->count};
    LM_NEW(subset.arena, subset.layers, found->count);
    for (int i = 0; i < found->count; i++) {
        subset.layers[i] = self->report->layers[found->layers[i]];
        subset.layers[i].macs = subset.layers[i].ops = NAN; /* so that they rank by time, or else by count */
    }
    lm_op_total *totals;
    int count;
    LM_TRY(lm_report_by_op(&subset, &totals, &count));
    *text = count == 1 ? totals->op : "";
    for (int i = 0; count > 1 && i < count && i < SHOWN; i++)
        LM_ALLOCATED(*text = lm_arena_printf(subset.arena, "%s%s%d %s%s", *text, i ? ", " : "", totals[i].count,
                                             totals[i].op, i + 1 == SHOWN && count > SHOWN ? " and others" : ""));
    return LAMINA_OK;
}

/* "20.8 ms, 22.7% of 91.3 ms" */
typedef struct cost_text {
    char text[4 * sizeof(lm_quantity)];
} cost_text;

static cost_text cost_of(const search *self, const cause *found) {
    cost_text cost;
    snprintf(cost.text, sizeof cost.text, "%s, %s of %s", lm_as_time(found->time_us).text,
             lm_as_share(found->time_us, self->whole_us).text, lm_as_time(self->whole_us).text);
    return cost;
}

static bool has_accelerator(const lm_report *report) {
    for (int i = 0; i < report->layer_count; i++)
        if (report->layers[i].unit == LM_UNIT_NPU || report->layers[i].unit == LM_UNIT_GPU)
            return true;
    return false;
}

/* The time of the uploads and downloads that fall-backs with this reason need; unknown if there are none. */
static double transfers_us(const lm_report *report, const char *reason) {
    double sum_us = NAN;
    for (const lm_layer *layer = report->layers; layer < report->layers + report->layer_count; layer++)
        if (layer->unit == LM_UNIT_GPU && layer->reason && strcmp(layer->reason, reason) == 0)
            sum_us = lm_known_sum(sum_us, layer->time_us);
    return sum_us;
}

static lamina_status report_fallback(const search *self, const cause *found, const char *reason) {
    lm_arena *arena = self->report->arena;
    const double moving_us = transfers_us(self->report, reason);
    int convolutions = 0, dragged = 0;
    for (int i = 0; i < found->count; i++) {
        convolutions += self->roles[found->layers[i]] == LM_ROLE_CONVOLUTION;
        dragged += self->report->layers[found->layers[i]].caused_by != NULL;
    }
    const char *ops, *subject, *fix;
    LM_TRY(list_ops(self, found, &ops));
    LM_ALLOCATED(subject = convolutions == found->count
                               ? lm_arena_printf(arena, "%d convolution%s", convolutions, lm_plural(convolutions))
                               : lm_arena_printf(arena, "%d layer%s (%s)", found->count, lm_plural(found->count), ops));
    if (dragged)
        LM_ALLOCATED(subject = lm_arena_printf(arena, "%s, %d only dragged along,", subject, dragged));
    const bool targeted = lm_report_detail(self->report, LM_DETAIL_TARGET);
    if (strstr(reason, "hybrid"))
        fix = lm_arena_printf(arena, "Quantise the activations too: `lamina quantize %s --calib DIR%s%s -o OUT`.",
                              self->model, targeted ? " --target " : "", targeted ? self->target : "");
    else if (lm_report_detail(self->report, LM_DETAIL_DRIVER))
        fix = lm_arena_printf(arena, "Compare with the CPU alone: `lamina profile %s --device cpu`.", self->model);
    else if (*reason)
        fix = lm_arena_printf(arena,
                              "Replace these operators, or leave them to the host: `lamina cut %s --target %s -o OUT`.",
                              self->model, self->target);
    else
        fix = lm_arena_printf(arena, "`lamina estimate %s --target %s` names the rule that each one breaks.",
                              self->model, self->target);
    LM_ALLOCATED(fix);
    const char *transfers = "";
    if (lm_known(moving_us))
        LM_ALLOCATED(transfers = lm_arena_printf(arena, ", and %s in transfers", lm_as_time(moving_us).text));
    return add(self, LM_FINDING_FALLBACK, found, lm_known_sum(found->time_us, moving_us),
               lm_arena_printf(arena, "%s fell back to the CPU, taking %s%s. Cause: %s. %s", subject,
                               cost_of(self, found).text, transfers, lm_text_or(reason, "the report gives none"), fix));
}

/* One finding per reason. A layer that was dragged along counts under its root cause's. */
static lamina_status find_fallbacks(const search *self) {
    lm_report *report = self->report;
    const bool accelerated = has_accelerator(report);
    lm_map by_name = {0}, by_reason = {0};
    lm_names reasons = {0};
    for (int i = 0; i < report->layer_count; i++)
        if (report->layers[i].name && report->layers[i].reason)
            LM_TRY(lm_map_put(&by_name, report->arena, report->layers[i].name, &report->layers[i]));
    for (int i = 0; i < report->layer_count; i++) {
        const lm_layer *layer = &report->layers[i];
        if (layer->unit != LM_UNIT_CPU || !(accelerated || layer->reason) || !lm_known(layer->time_us))
            continue;
        const lm_layer *root = layer->caused_by ? lm_map_get(&by_name, layer->caused_by) : NULL;
        const char *reason = lm_text_or((root ? root : layer)->reason, "");
        cause *found = lm_map_get(&by_reason, reason);
        if (!found) {
            LM_NEW(report->arena, found, 1);
            LM_TRY(lm_map_put(&by_reason, report->arena, reason, found));
            LM_TRY(lm_names_add(&reasons, report->arena, reason));
        }
        LM_TRY(blame(self, found, i));
    }
    for (int i = 0; i < reasons.count; i++) {
        const cause *found = lm_map_get(&by_reason, reasons.items[i]);
        if (*reasons.items[i] || matters(self, found))
            LM_TRY(report_fallback(self, found, reasons.items[i]));
    }
    return LAMINA_OK;
}

static lamina_status find_unfused(const search *self) {
    const lm_report *report = self->report;
    cause found = {0};
    bool after_product = false;
    for (int i = 0; i < report->layer_count; i++) {
        const lm_layer *layer = &report->layers[i];
        const bool epilogue = self->roles[i] == LM_ROLE_EPILOGUE && after_product && layer[-1].unit == layer->unit;
        const bool prologue = self->roles[i] == LM_ROLE_PAD && i + 1 < report->layer_count &&
                              self->roles[i + 1] == LM_ROLE_CONVOLUTION && layer[1].unit == layer->unit;
        if (epilogue || prologue)
            LM_TRY(blame(self, &found, i));
        after_product =
            epilogue || lm_role_multiplies(self->roles[i]) || (after_product && self->roles[i] == LM_ROLE_VIEW);
    }
    if (!matters(self, &found))
        return LAMINA_OK;
    const char *ops;
    LM_TRY(list_ops(self, &found, &ops));
    const char *fix = "Fold biases, normalisation and padding into the convolutions on export, use activations that "
                      "the compiler fuses, and turn on its fusion; `lamina profile` times the model with them fused.";
    if (self->own && lm_report_detail(report, LM_DETAIL_FUSION))
        fix = "Run with `--fuse all`.";
    else if (report->calibration)
        fix =
            "This target's compiler does not fuse them, so only a model with fewer or plainer activations avoids them.";
    else if (self->own)
        fix =
            "They stay apart where the tensor in between is reshaped or has other readers. Apply them directly to the "
            "convolution's output on export, or if they decode a head, cut it off with `lamina cut`.";
    return add(self, LM_FINDING_UNFUSED, &found, found.time_us,
               lm_arena_printf(report->arena,
                               "%d unfused step%s beside convolutions (%s): %s. Each is one more pass over a tensor "
                               "that the convolution had at hand. %s",
                               found.count, lm_plural(found.count), ops, cost_of(self, &found).text, fix));
}

/* Layout steps belong to the head if they follow the last product, or bring the host's results back. */
static double head_share(const search *self, const cause *found) {
    const lm_layer *layers = self->report->layers;
    int last_product = self->report->layer_count - 1;
    while (last_product >= 0 && !lm_role_multiplies(self->roles[last_product]))
        last_product--;
    /* Where the outputs only change their layout, and no node of the model asks for it, there is no head to cut. */
    bool has_head = false;
    for (int i = last_product + 1; i < self->report->layer_count; i++)
        has_head |= self->roles[i] != LM_ROLE_LAYOUT || layers[i].origin.count;
    double head_us = 0;
    for (int i = 0; i < found->count && last_product >= 0 && has_head; i++) {
        const int at = found->layers[i];
        if (at > last_product || (at > 0 && layers[at - 1].unit == LM_UNIT_CPU && layers[at].unit == LM_UNIT_NPU))
            head_us += lm_known_or(layers[at].time_us, 0);
    }
    return head_us / found->time_us;
}

static lamina_status find_layout(const search *self) {
    const lm_report *report = self->report;
    cause found = {0};
    for (int i = 0; i < report->layer_count; i++)
        if (self->roles[i] == LM_ROLE_LAYOUT && lm_known(report->layers[i].time_us))
            LM_TRY(blame(self, &found, i));
    if (!matters(self, &found))
        return LAMINA_OK;
    const char *ops, *fix;
    LM_TRY(list_ops(self, &found, &ops));
    if (head_share(self, &found) > 0.5)
        LM_ALLOCATED(
            fix = lm_arena_printf(report->arena,
                                  "Most of it re-lays-out the decode head. Cut the model after its last "
                                  "convolutions and decode their outputs as they are: `lamina cut %s --%s %s -o OUT`.",
                                  self->model, has_accelerator(report) ? "target" : "outputs",
                                  has_accelerator(report) ? self->target : "NAMES"));
    else
        fix = "Export the model, and feed its input, in the layout that the device computes in, with no transposes, "
              "reshapes or slices between convolutions.";
    return add(self, LM_FINDING_LAYOUT, &found, found.time_us,
               lm_arena_printf(report->arena, "%d layout change%s (%s), computing nothing: %s. %s", found.count,
                               lm_plural(found.count), ops, cost_of(self, &found).text, fix));
}

static lamina_status find_uncosted(const search *self) {
    const lm_report *report = self->report;
    cause found = {0};
    for (int i = 0; i < report->layer_count; i++)
        if (report->layers[i].unit == LM_UNIT_CPU && !lm_known(report->layers[i].time_us))
            LM_TRY(blame(self, &found, i));
    const bool costed = lm_known(self->whole_us) || lm_known(lm_report_sum(report, cycles));
    if (!found.count || !costed || report->source == LM_SOURCE_MEASURED)
        return LAMINA_OK;
    const char *ops;
    LM_TRY(list_ops(self, &found, &ops));
    return add(self, LM_FINDING_UNCOSTED, &found, NAN,
               lm_arena_printf(report->arena,
                               "%d CPU node%s (%s) charged nothing, so a run takes longer than the %s stated. "
                               "`lamina estimate %s --target %s` counts the host's share.",
                               found.count, lm_plural(found.count), ops,
                               lm_text_or(lm_as_time(lm_known_or(report->total_us, self->whole_us)).text, "cycles"),
                               self->model, self->target));
}

static lamina_status report_slow(const search *self, const cause *found, const char *fix) {
    if (!matters(self, found))
        return LAMINA_OK;
    double floor_us = 0;
    for (int i = 0; i < found->count; i++)
        floor_us += lm_known_or(self->report->layers[found->layers[i]].floor_us, 0);
    const char *ops;
    LM_TRY(list_ops(self, found, &ops));
    LM_ALLOCATED(fix);
    return add(self, LM_FINDING_FAR_FROM_FLOOR, found, found->time_us - floor_us,
               lm_arena_printf(self->report->arena, "%d layer%s (%s) far slower than the device allows: %s. %s",
                               found->count, lm_plural(found->count), ops, cost_of(self, found).text, fix));
}

static lamina_status find_slow(const search *self) {
    const lm_report *report = self->report;
    cause plain = {0}, slow = {0};
    for (int i = 0; i < report->layer_count; i++) {
        const lm_layer *layer = &report->layers[i];
        if (!(layer->time_us >= least_share / 10 * self->whole_us))
            continue;
        if (self->own && layer->kernel && strcmp(layer->kernel, "reference") == 0)
            LM_TRY(blame(self, &plain, i));
        else if (layer->floor_us > 0 && layer->time_us > floor_factor * layer->floor_us &&
                 self->roles[i] != LM_ROLE_LAYOUT)
            LM_TRY(blame(self, &slow, i));
    }
    LM_TRY(report_slow(self, &plain,
                       "They have no fast kernel and run on their plain definitions. Export them as commoner "
                       "operators, or cut them off with `lamina cut`."));
    if (self->own && lm_known(report->untuned_us))
        return report_slow(self, &slow, "Tuning found no kernel that closes the gap.");
    return report_slow(
        self, &slow,
        lm_arena_printf(report->arena,
                        self->own ? "Each takes over %g times its floor. Search other kernels: `lamina tune %s`."
                                  : "Each takes over %g times its floor. Round the channel counts of %s "
                                    "to the width of the device's arrays.",
                        floor_factor, self->model));
}

const char *lm_word_in_command(const char *word, const char *placeholder) {
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./:-";
    return word && *word != '-' && !word[strspn(word, plain)] ? word : placeholder;
}

static int by_saving(const void *left, const void *right) {
    const lm_finding *a = left, *b = right;
    const double x = lm_known_or(a->saves_us, -INFINITY), y = lm_known_or(b->saves_us, -INFINITY);
    return x != y ? (x < y) - (x > y) : strcmp(lm_text_or(a->text, ""), lm_text_or(b->text, ""));
}

lamina_status lm_report_find(lm_report *report) {
    static const struct {
        lm_finding_kind kind;
        lamina_status (*find)(const search *self);
    } rules[] = {{LM_FINDING_FALLBACK, find_fallbacks},
                 {LM_FINDING_UNFUSED, find_unfused},
                 {LM_FINDING_LAYOUT, find_layout},
                 {LM_FINDING_UNCOSTED, find_uncosted},
                 {LM_FINDING_FAR_FROM_FLOOR, find_slow}};
    search self = {.report = report,
                   .whole_us = lm_report_whole_us(report),
                   .model = lm_word_in_command(lm_names_model(report->model) ? report->model : NULL, "MODEL"),
                   .target = lm_word_in_command(lm_report_detail(report, LM_DETAIL_TARGET), "NAME"),
                   .own = report->source == LM_SOURCE_MEASURED};
    LM_NEW(report->arena, self.roles, report->layer_count);
    for (int i = 0; i < report->layer_count; i++)
        self.roles[i] = lm_layer_role(&report->layers[i]);
    unsigned present = 0;
    for (int i = 0; i < report->finding_count; i++)
        present |= 1U << report->findings[i].kind;
    if (report->calibration) /* Lamina's estimator finds the rest itself, by estimating each fix */
        present |= ~(1U << LM_FINDING_UNFUSED);
    for (int i = 0; i < LM_COUNT(rules); i++)
        if (!(present & 1U << rules[i].kind))
            LM_TRY(rules[i].find(&self));
    if (report->finding_count)
        qsort(report->findings, (size_t)report->finding_count, sizeof *report->findings, by_saving);
    return LAMINA_OK;
}

void lm_report_blame_hybrid(lm_report *report) {
    report->kind = "hybrid";
    for (lm_layer *layer = report->layers; layer < report->layers + report->layer_count; layer++)
        if (layer->unit == LM_UNIT_CPU && !layer->reason && lm_role_multiplies(lm_layer_role(layer)))
            layer->reason = LM_REASON_HYBRID;
}
