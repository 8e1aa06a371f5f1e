#include "npu/fit.h"

#include <string.h>

#include "base/map.h"
#include "report/match.h"
#include "report/roles.h"

enum { FOLDS = 5, NONE = -1, MOST_SWEEPS = 2000 };

/* Errors past this count in proportion, not squared, so that an odd row does not drag the rest. */
static const double usual_error = 0.1;
/* Holds a coefficient that the data do not pin down at its start. */
static const double prior_weight = 0.002;

static lm_cell *cell_of(const lm_observation *self, const lm_operation *operation, bool is_product) {
    return &self->cells[2 * (operation->lead - self->network.operations) + is_product];
}

static lamina_status index_name(lm_map *operations, lm_arena *arena, const char *name, lm_operation *operation) {
    const char *key;
    LM_ALLOCATED(key = lm_match_key(arena, name));
    return lm_map_put(operations, arena, key, operation);
}

static lamina_status index_operations(const lm_npu_network *network, lm_map *operations) {
    for (lm_operation *one = network->operations; one < network->operations + network->operation_count; one++)
        for (int i = 0; i < one->source_count; i++) {
            const lm_tensor *output = lm_output_of(one->sources[i], 0);
            LM_TRY(index_name(operations, network->arena, one->sources[i]->name, one));
            if (output && output->name)
                LM_TRY(index_name(operations, network->arena, output->name, one));
        }
    return LAMINA_OK;
}

/* Returns the time that the observation's total stands for, having set each cell's. */
static double estimate(lm_observation *self, double *host_us) {
    const lm_npu_network *network = &self->network;
    for (int i = 0; self->cells && i < 2 * network->operation_count; i++)
        self->cells[i].us = 0;
    double npu_us = 0;
    *host_us = 0;
    for (int i = 0; i < network->step_count; i++) {
        const lm_npu_step *step = network->steps[i];
        const double us = lm_step_time_of(network->target, step).us;
        *(step->lead->on_host ? host_us : &npu_us) += us;
        if (self->cells)
            cell_of(self, step->lead, !step->is_stage && step->lead->macs > 0)->us += us;
    }
    return network->target->calibration.evidence == LM_MEASUREMENT ? npu_us + *host_us + lm_crossing_us(network)
                                                                   : npu_us;
}

/* Long rows count for more, though not in proportion. All of a report's rows weigh as much as its total. */
static void weigh_cells(lm_observation *self) {
    const int count = 2 * self->network.operation_count;
    double sum = 0;
    for (lm_cell *cell = self->cells; cell < self->cells + count; cell++) {
        cell->weight = cell->us > 0 ? sqrt(cell->reference_us) : 0;
        self->matched += cell->weight > 0;
        sum += cell->weight;
    }
    for (int i = 0; i < count && self->matched; i++)
        self->cells[i].weight /= sum;
}

/* A row with no step of ours is one of several that a compiler made of the next operation, unless that is a product. */
static lamina_status match_row(lm_observation *self, const lm_map *operations, const lm_layer *row, double us,
                               double *carried_us) {
    const char *key;
    LM_ALLOCATED(key = lm_match_key(self->network.arena, row->origin.items[0]));
    const lm_operation *operation = lm_map_get(operations, key);
    const bool is_product = lm_role_multiplies(lm_layer_role(row));
    lm_cell *cell = operation ? cell_of(self, operation, is_product) : NULL;
    if (!cell || (!is_product && cell->us == 0)) {
        *carried_us += us;
        return LAMINA_OK;
    }
    cell->reference_us += us + (is_product ? 0 : *carried_us);
    cell->is_product = is_product;
    *carried_us = 0;
    return LAMINA_OK;
}

lamina_status lm_observe_report(lm_observation *self, const lm_report *report) {
    lm_map operations = {0};
    double host_us, carried_us = 0;
    LM_TRY(index_operations(&self->network, &operations));
    LM_NEW(self->network.arena, self->cells, 2 * self->network.operation_count);
    estimate(self, &host_us);
    self->total_us = report->total_us > 0 ? report->total_us : NAN;
    /* Rows that add up to more than the total overlap, so each counts for its share of it. */
    const double scale = fmin(1, self->total_us / lm_report_sum(report, time_us));
    for (const lm_layer *row = report->layers; row < report->layers + report->layer_count; row++) {
        if (!(row->time_us > 0))
            continue;
        if (row->unit == LM_UNIT_CPU)
            self->host_us = lm_known_sum(self->host_us, scale * row->time_us);
        if (row->origin.count && !(row->op && strcasestr(row->op, "delegate"))) /* that names its outputs alone */
            LM_TRY(match_row(self, &operations, row, scale * row->time_us, &carried_us));
    }
    weigh_cells(self);
    return LAMINA_OK;
}

typedef struct fitter {
    lm_arena *arena;
    lm_target *target;
    lm_observation *observations;
    int count;
    int network_fold, product_fold; /* left out, or NONE */
    double *base, *trial;           /* logarithms of the coefficients */
} fitter;

static double penalty(double us, double reference_us) {
    const double error = log(us / reference_us);
    return isfinite(error) ? sqrt(error * error + usual_error * usual_error) - usual_error : 0;
}

/* Products take turns at being left out. */
static bool is_left_out(const fitter *self, const lm_cell *cell, int *turn) {
    return cell->is_product && (*turn)++ % FOLDS == self->product_fold;
}

static double loss_of(const fitter *self, lm_observation *observation) {
    double host_us, loss = 0;
    const double total_us = estimate(observation, &host_us);
    int turn = 0;
    for (int i = 0; observation->matched && i < 2 * observation->network.operation_count; i++) {
        const lm_cell *cell = &observation->cells[i];
        if (cell->weight > 0 && !is_left_out(self, cell, &turn))
            loss += cell->weight * penalty(cell->us, cell->reference_us);
    }
    /* A total would give away the rows that are left out. */
    if (self->product_fold != NONE && observation->matched)
        return loss;
    return loss + penalty(total_us, observation->total_us) + penalty(host_us, observation->host_us);
}

static double loss_at(const fitter *self, const double *logs) {
    double loss = 0;
    for (int i = 0; i < self->target->coefficient_count; i++) {
        const lm_coefficient *coefficient = &self->target->coefficients[i];
        *coefficient->value = fmin(coefficient->start * exp(logs[i]), coefficient->most);
        loss += prior_weight * logs[i] * logs[i];
    }
    for (int i = 0; i < self->count; i++)
        if (i % FOLDS != self->network_fold)
            loss += loss_of(self, &self->observations[i]);
    return loss;
}

/* Moves each coefficient of the trial by `step` where that helps, and returns the loss there. */
static double explore(const fitter *self, double step) {
    double least = loss_at(self, self->trial);
    for (int i = 0; i < self->target->coefficient_count; i++)
        for (int sign = -1; sign <= 1; sign += 2) {
            self->trial[i] += sign * step;
            const double loss = loss_at(self, self->trial);
            if (loss < least) {
                least = loss;
                break;
            }
            self->trial[i] -= sign * step;
        }
    return least;
}

/* Hooke and Jeeves' pattern search, from the file's starts: the model has corners, so it uses no gradients. */
static void search(const fitter *self) {
    const int count = self->target->coefficient_count;
    for (int i = 0; i < count; i++)
        self->base[i] = self->trial[i] = 0;
    double least = loss_at(self, self->base), step = 0.25;
    bool leapt = false;
    for (int sweep = 0; sweep < MOST_SWEEPS && step > 1e-3; sweep++) {
        const double loss = explore(self, step);
        const bool better = loss < least - 1e-9;
        for (int i = 0; i < count; i++) {
            const double before = self->base[i];
            self->base[i] = better ? self->trial[i] : before;
            self->trial[i] = 2 * self->base[i] - before;
        }
        step /= better || leapt ? 1 : 2;
        least = better ? loss : least;
        leapt = better;
    }
    loss_at(self, self->base);
}

typedef struct errors {
    double *percent;
    int count;
} errors;

static lamina_status note_error(lm_arena *arena, errors *found, double us, double reference_us) {
    if (lm_known(reference_us))
        LM_PUSH(arena, found->percent, found->count, 100 * fabs(us / reference_us - 1));
    return LAMINA_OK;
}

static double median(const errors *found) {
    return lm_timing_of(found->percent, (size_t)found->count).median_us;
}

/* Of the products that were left out, or of all if none was. */
static lamina_status judge_products(const fitter *self, errors *found) {
    for (lm_observation *one = self->observations; one < self->observations + self->count; one++) {
        int turn = 0;
        for (int i = 0; one->matched && i < 2 * one->network.operation_count; i++) {
            const lm_cell *cell = &one->cells[i];
            if (cell->weight > 0 && cell->is_product && (is_left_out(self, cell, &turn) || self->product_fold == NONE))
                LM_TRY(note_error(self->arena, found, cell->us, cell->reference_us));
        }
    }
    return LAMINA_OK;
}

static lamina_status cross_validate(fitter *self) {
    errors products = {0}, totals = {0};
    bool has_rows = false;
    for (int i = 0; i < self->count; i++) {
        has_rows |= self->observations[i].matched > 0;
        self->observations[i].left_out_us = NAN;
    }
    for (self->product_fold = 0; self->product_fold < FOLDS && has_rows; self->product_fold++) {
        search(self);
        LM_TRY(judge_products(self, &products));
    }
    self->product_fold = NONE;
    for (self->network_fold = 0; self->network_fold < lm_min(FOLDS, self->count) && self->count > 1;
         self->network_fold++) {
        search(self);
        for (int i = self->network_fold; i < self->count; i += FOLDS) {
            lm_observation *one = &self->observations[i];
            double host_us;
            one->left_out_us = estimate(one, &host_us);
            LM_TRY(note_error(self->arena, &totals, one->left_out_us, one->total_us));
        }
    }
    self->network_fold = NONE;
    self->target->calibration.convolutions.left_out = median(&products);
    self->target->calibration.totals.left_out = median(&totals);
    return LAMINA_OK;
}

lamina_status lm_target_fit(lm_arena *arena, lm_target *target, lm_observation *observations, int count) {
    fitter self = {arena, target, observations, count, NONE, NONE, NULL, NULL};
    errors products = {0}, totals = {0};
    LM_NEW(arena, self.base, target->coefficient_count);
    LM_NEW(arena, self.trial, target->coefficient_count);
    LM_TRY(cross_validate(&self));
    search(&self);
    LM_TRY(judge_products(&self, &products));
    for (lm_observation *one = observations; one < observations + count; one++) {
        double host_us;
        one->fitted_us = estimate(one, &host_us);
        LM_TRY(note_error(arena, &totals, one->fitted_us, one->total_us));
    }
    target->calibration.convolutions.in_sample = median(&products);
    target->calibration.totals.in_sample = median(&totals);
    return LAMINA_OK;
}
