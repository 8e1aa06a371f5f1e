/* The fields of a target file, as tables, and their checks. */
#include <math.h>
#include <string.h>

#include "base/map.h"
#include "npu/target.h"

typedef enum field_kind {
    NUMBER,
    WHOLE,
    RATE, /* a number, or {"start": a, "fitted": b} */
    TRUTH,
    TEXT,
    CHOICE,
    OPS,
    CONDITIONS,
    OBJECT,
    SELECTOR,
    ENTRIES, /* an object of named objects, each of which starts as an lm_entry */
    RECORD,  /* for people; not read */
} field_kind;

/* A table ends with a field that has no key. */
typedef struct field {
    const char *key;
    field_kind kind;
    size_t offset;
    double low, high, fallback; /* a `high` of 0 stands for `largest` */
    bool required;
    const char *const *choices;
    const struct field *members;
    size_t entry_size;
} field;

static const double largest = 1e12, smallest = 1e-9;

#define FIELD(type, member, kind_of) .key = #member, .kind = (kind_of), .offset = offsetof(type, member)
#define INNER(type, outer, member, kind_of) \
    .key = #member, .kind = (kind_of), .offset = offsetof(type, outer.member) /* NOLINT(bugprone-macro-parentheses) */
#define POSITIVE .low = 1e-9, .required = true
#define EXTENT .low = 1, .high = 65536, .fallback = 1
#define OF(type, table) .members = (table), .entry_size = sizeof(type)

static const field no_fields[] = {{0}};
static const field selector_fields[] = {
    {FIELD(lm_selector, ops, OPS)}, {FIELD(lm_selector, except, OPS)}, {FIELD(lm_selector, when, CONDITIONS)}, {0}};
static const field rule_fields[] = {{FIELD(lm_rule, require, CONDITIONS), .required = true},
                                    {FIELD(lm_rule, why, TEXT)},
                                    {FIELD(lm_rule, fix, TEXT)},
                                    {0}};
static const field fusion_fields[] = {{FIELD(lm_fusion, into, SELECTOR), .required = true},
                                      {FIELD(lm_fusion, before, TRUTH)},
                                      {FIELD(lm_fusion, last, TRUTH)},
                                      {FIELD(lm_fusion, output_cycles, RATE)},
                                      {0}};
static const field counting_fields[] = {{FIELD(lm_counting, per_output, NUMBER)},
                                        {FIELD(lm_counting, per_input, NUMBER)},
                                        {FIELD(lm_counting, channel_multiple, WHOLE), EXTENT},
                                        {0}};
static const field engine_fields[] = {{FIELD(lm_engine, rows, WHOLE), EXTENT},
                                      {FIELD(lm_engine, columns, WHOLE), EXTENT},
                                      {FIELD(lm_engine, outputs, WHOLE), EXTENT},
                                      {FIELD(lm_engine, inputs, WHOLE), EXTENT},
                                      {FIELD(lm_engine, kernel, WHOLE), EXTENT},
                                      {FIELD(lm_engine, taps, WHOLE), EXTENT},
                                      {FIELD(lm_engine, cycles, RATE), .required = true},
                                      {FIELD(lm_engine, row_cycles, RATE)},
                                      {FIELD(lm_engine, output_cycles, RATE)},
                                      {FIELD(lm_engine, ignores_stride, TRUTH)},
                                      {FIELD(lm_engine, gpu, TRUTH)},
                                      {0}};
static const field bus_fields[] = {{FIELD(lm_bus, bytes_per_cycle, RATE)}, {FIELD(lm_bus, burst, WHOLE), EXTENT}, {0}};
static const field memory_fields[] = {{INNER(lm_processor, memory, bytes, NUMBER)},
                                      {INNER(lm_processor, memory, largest_tensor, NUMBER), .fallback = INFINITY},
                                      {INNER(lm_processor, memory, streams, SELECTOR)},
                                      {INNER(lm_processor, memory, spills, SELECTOR)},
                                      {INNER(lm_processor, memory, on_chip, OBJECT), .members = bus_fields},
                                      {INNER(lm_processor, memory, external, OBJECT), .members = bus_fields},
                                      {INNER(lm_processor, memory, weights, OBJECT), .members = bus_fields},
                                      {0}};
static const field layout_fields[] = {{INNER(lm_processor, layout, name, TEXT)},
                                      {INNER(lm_processor, layout, plain, TEXT)},
                                      {INNER(lm_processor, layout, lanes, WHOLE), EXTENT},
                                      {INNER(lm_processor, layout, granule, WHOLE), EXTENT},
                                      {0}};
static const field split_fields[] = {
    {FIELD(lm_buffer_split, inputs, WHOLE), POSITIVE}, {FIELD(lm_buffer_split, outputs, WHOLE), POSITIVE}, {0}};
static const field block_fields[] = {
    {INNER(lm_processor, blocks, rows, WHOLE), .low = 1, .high = 256, .fallback = 1},
    {INNER(lm_processor, blocks, columns, WHOLE), EXTENT},
    {INNER(lm_processor, blocks, channels, WHOLE), .low = 1, .high = 1024, .fallback = 1},
    {INNER(lm_processor, blocks, splits, ENTRIES), OF(lm_buffer_split, split_fields)},
    {0}};
static const field weight_fields[] = {{INNER(lm_processor, weights, per_cycle, RATE)},
                                      {INNER(lm_processor, weights, size_factor, RATE), .fallback = 1},
                                      {INNER(lm_processor, weights, channel_bytes, NUMBER)},
                                      {INNER(lm_processor, weights, compressed, TRUTH)},
                                      {0}};
/* An object with no offset of its own has members that count from the start of its parent. */
static const field processor_fields[] = {
    {FIELD(lm_processor, mhz, NUMBER), POSITIVE},
    {FIELD(lm_processor, macs_per_cycle, NUMBER), .low = 1e-9, .fallback = NAN},
    {FIELD(lm_processor, layer_cycles, RATE)},
    {FIELD(lm_processor, overlap, RATE), .high = 1},
    {FIELD(lm_processor, free, SELECTOR)},
    {FIELD(lm_processor, engines, ENTRIES), OF(lm_engine, engine_fields), .required = true},
    {"memory", OBJECT, .members = memory_fields},
    {"layout", OBJECT, .members = layout_fields},
    {"blocks", OBJECT, .members = block_fields},
    {"weights", OBJECT, .members = weight_fields},
    {0}};

#define STAGE(name, stage) name, SELECTOR, .offset = offsetof(lm_target, stages[(stage) - (int)LM_OP_COUNT])
static const field stage_fields[] = {{STAGE("Rescale", LM_STAGE_RESCALE)},
                                     {STAGE("Copy", LM_STAGE_COPY)},
                                     {STAGE("Bias", LM_STAGE_BIAS)},
                                     {STAGE("Clamp", LM_STAGE_CLAMP)},
                                     {STAGE("ReformatIn", LM_STAGE_REFORMAT_IN)},
                                     {STAGE("ReformatOut", LM_STAGE_REFORMAT_OUT)},
                                     {0}};
static const field crossing_fields[] = {
    {INNER(lm_target, crossing, us, RATE)}, {INNER(lm_target, crossing, bytes_per_us, RATE)}, {0}};
static const field error_fields[] = {
    {FIELD(lm_errors, in_sample, NUMBER), .fallback = NAN}, {FIELD(lm_errors, left_out, NUMBER), .fallback = NAN}, {0}};
static const field calibration_fields[] = {{FIELD(lm_calibration, evidence, CHOICE), .choices = lm_evidence_names},
                                           {FIELD(lm_calibration, data, TEXT)},
                                           {FIELD(lm_calibration, totals, OBJECT), .members = error_fields},
                                           {FIELD(lm_calibration, convolutions, OBJECT), .members = error_fields},
                                           {.key = "sources", .kind = RECORD},
                                           {0}};
static const field target_fields[] = {
    {FIELD(lm_target, name, TEXT), .required = true},
    {FIELD(lm_target, chip, TEXT)},
    {FIELD(lm_target, based_on, TEXT)},
    {FIELD(lm_target, note, TEXT)},
    {FIELD(lm_target, format, CHOICE), .choices = (const char *const[]){"any", "onnx", "tflite", NULL}},
    {FIELD(lm_target, conversion, CHOICE), .choices = (const char *const[]){"none", "int8", "float16", NULL}},
    {FIELD(lm_target, per_tensor, TRUTH)},
    {FIELD(lm_target, integer_io, TRUTH)},
    {FIELD(lm_target, operators, OPS), .required = true},
    {FIELD(lm_target, rules, ENTRIES), OF(lm_rule, rule_fields)},
    {FIELD(lm_target, fusions, ENTRIES), OF(lm_fusion, fusion_fields)},
    {FIELD(lm_target, counts, ENTRIES), OF(lm_counting, counting_fields)},
    {"stages", OBJECT, .members = stage_fields},
    {FIELD(lm_target, npu, OBJECT), .members = processor_fields, .required = true},
    {FIELD(lm_target, host, OBJECT), .members = processor_fields, .required = true},
    {"crossing", OBJECT, .members = crossing_fields},
    {FIELD(lm_target, calibration, OBJECT), .members = calibration_fields},
    {.key = "references", .kind = RECORD},
    {0}};

typedef struct parser {
    lm_arena *arena;
    lm_target *target;
    const char *keys[LM_MAX_FIELD_DEPTH + 2]; /* the way to the value in hand; after a failure, to the fault */
    int depth;
    lm_map kinds; /* by name, to the name's place in `kind_names` */
    const char *kind_names[LM_KIND_COUNT];
} parser;

static lamina_status enter(parser *self, const char *key) {
    LM_ALLOCATED(self->keys[self->depth] = lm_arena_string(self->arena, key));
    self->depth++;
    return LAMINA_OK;
}

static lamina_status read_number(const json_t *value, const field *row, double *number) {
    const double high = row->high ? row->high : largest;
    *number = json_number_value(value);
    LM_REQUIRE(json_is_number(value) && *number >= row->low && *number <= high &&
                   !(*number > 0 && *number < smallest) && (row->kind != WHOLE || *number == floor(*number)),
               "expected a %snumber from %g to %g", row->kind == WHOLE ? "whole " : "", row->low, high);
    return LAMINA_OK;
}

static lamina_status read_rate(parser *self, const json_t *value, const field *row, double *number) {
    if (!json_is_object(value))
        return read_number(value, row, number);
    const json_t *start = json_object_get(value, "start"), *fitted = json_object_get(value, "fitted");
    lm_coefficient coefficient = {.value = number, .most = row->high ? row->high : largest};
    LM_REQUIRE(start && json_object_size(value) == (fitted ? 2 : 1), "expected a number, or \"start\" and \"fitted\"");
    LM_TRY_IN(read_number(start, &(field){.low = smallest, .high = row->high}, &coefficient.start), "start");
    LM_TRY_IN(read_number(fitted ? fitted : start, row, number), "fitted");
    for (int i = 0; i < self->depth; i++)
        coefficient.keys[i] = self->keys[i];
    LM_PUSH(self->arena, self->target->coefficients, self->target->coefficient_count, coefficient);
    return LAMINA_OK;
}

static lamina_status read_choice(const json_t *value, const char *const *choices, int *index) {
    const char *text = json_is_boolean(value) ? json_is_true(value) ? "true" : "false" : json_string_value(value);
    for (*index = 0; text && choices[*index]; ++*index)
        if (strcmp(text, choices[*index]) == 0)
            return LAMINA_OK;
    lm_error_set("expected one of");
    for (int i = 0; choices[i]; i++)
        lm_error_append("%s %s", i ? "," : "", choices[i]);
    return LAMINA_ERROR_INVALID;
}

static lamina_status read_ops(parser *self, const json_t *list, bool **ops) {
    LM_REQUIRE(json_is_array(list), "expected a list of operators");
    LM_NEW(self->arena, *ops, LM_KIND_COUNT);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *name = json_string_value(json_array_get(list, i));
        LM_REQUIRE(name, "expected a list of operators");
        const char **known = (const char **)lm_map_get(&self->kinds, name);
        LM_REQUIRE(known, "'%s' is not an operator", name);
        (*ops)[known - self->kind_names] = true;
    }
    return LAMINA_OK;
}

static lamina_status read_condition(parser *self, json_t *value, lm_condition *condition) {
    const char *const *names = lm_properties[condition->property].values;
    if (json_is_object(value) && !names) {
        const int failed = json_unpack(value, "{s?F, s?F !}", "at_least", &condition->low, "at_most", &condition->high);
        LM_REQUIRE(!failed && condition->low <= condition->high, "expected a range: \"at_least\", \"at_most\" or both");
        return LAMINA_OK;
    }
    condition->value_count = json_is_array(value) ? (int)json_array_size(value) : 1;
    LM_REQUIRE(condition->value_count, "the list is empty");
    LM_NEW(self->arena, condition->values, condition->value_count);
    for (int i = 0, index = 0; i < condition->value_count; i++) {
        const json_t *one = json_is_array(value) ? json_array_get(value, (size_t)i) : value;
        LM_REQUIRE(names || json_is_number(one), "expected a number, a list of numbers or a range");
        if (names)
            LM_TRY(read_choice(one, names, &index));
        condition->values[i] = names ? index : json_number_value(one);
    }
    return LAMINA_OK;
}

static lamina_status read_conditions(parser *self, json_t *object, lm_conditions *conditions) {
    LM_REQUIRE(json_is_object(object), "expected an object of conditions");
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) {
        lm_condition condition = {.low = -INFINITY, .high = INFINITY};
        LM_TRY(enter(self, key));
        while (condition.property < LM_PROPERTY_COUNT && strcmp(key, lm_properties[condition.property].name) != 0)
            condition.property++;
        LM_REQUIRE(condition.property < LM_PROPERTY_COUNT, "no such property");
        LM_TRY(read_condition(self, value, &condition));
        LM_PUSH(self->arena, conditions->items, conditions->count, condition);
        self->depth--;
    }
    return LAMINA_OK;
}

static lamina_status read_object(parser *self, json_t *object, const field *fields, void *base, lm_selector *selector);

static lamina_status read_entries(parser *self, json_t *object, const field *row, void *place) {
    LM_ENTRIES(char) entries = {0};
    LM_REQUIRE(json_is_object(object), "expected an object of named entries");
    LM_ALLOCATED(entries.items = lm_arena_alloc(self->arena, json_object_size(object), row->entry_size));
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) {
        if (json_is_null(value))
            continue;
        lm_entry *entry = (lm_entry *)(entries.items + (size_t)entries.count++ * row->entry_size);
        LM_TRY(enter(self, key));
        entry->name = self->keys[self->depth - 1];
        LM_TRY(read_object(self, value, row->members, entry, &entry->selector));
        self->depth--;
    }
    memcpy(place, &entries, sizeof entries);
    return LAMINA_OK;
}

/* `value` is NULL where the file gives none. */
static lamina_status read_field(parser *self, json_t *value, const field *row, void *place) {
    LM_REQUIRE(value || !row->required, "it is missing");
    if (!value && row->kind <= RATE)
        *(double *)place = row->fallback;
    if (!value && row->kind != OBJECT)
        return LAMINA_OK;
    switch (row->kind) {
    case NUMBER:
    case WHOLE: return read_number(value, row, place);
    case RATE: return read_rate(self, value, row, place);
    case TRUTH:
        LM_REQUIRE(json_is_boolean(value), "expected true or false");
        *(bool *)place = json_is_true(value);
        return LAMINA_OK;
    case TEXT:
        LM_REQUIRE(json_is_string(value), "expected text");
        LM_ALLOCATED(*(const char **)place = lm_arena_string(self->arena, json_string_value(value)));
        return LAMINA_OK;
    case CHOICE: return read_choice(value, row->choices, place);
    case OPS: return read_ops(self, value, (bool **)place);
    case CONDITIONS: return read_conditions(self, value, place);
    case OBJECT: return read_object(self, value, row->members, place, NULL);
    case SELECTOR: return read_object(self, value, no_fields, place, place);
    case ENTRIES: return read_entries(self, value, row, place);
    default: return LAMINA_OK;
    }
}

static bool has_field(const field *fields, const char *key) {
    while (fields->key && strcmp(fields->key, key) != 0)
        fields++;
    return fields->key;
}

static lamina_status read_fields(parser *self, const json_t *object, const field *fields, char *base) {
    for (const field *row = fields; row->key; row++) {
        json_t *value = json_object_get(object, row->key);
        self->keys[self->depth++] = row->key;
        LM_TRY(read_field(self, json_is_null(value) ? NULL : value, row, base + row->offset));
        self->depth--;
    }
    return LAMINA_OK;
}

/* With `selector`, the object may also hold a selector's fields. */
static lamina_status read_object(parser *self, json_t *object, const field *fields, void *base, lm_selector *selector) {
    LM_REQUIRE(!object || json_is_object(object), "expected an object");
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) {
        if (has_field(fields, key) || (selector && has_field(selector_fields, key)))
            continue;
        LM_TRY(enter(self, key));
        return lm_invalid("no such field");
    }
    if (selector) {
        selector->given = true;
        LM_TRY(read_fields(self, object, selector_fields, (char *)selector));
    }
    return read_fields(self, object, fields, base);
}

static lamina_status check_engines(const lm_processor *processor, const char *key) {
    for (int i = 0; i < processor->engines.count; i++) {
        const lm_selector *selector = &processor->engines.items[i].entry.selector;
        if (!selector->ops && !selector->except && !selector->when.count)
            return LAMINA_OK;
    }
    return lm_invalid("%s.engines: one engine must have no \"ops\", \"except\" or \"when\", to take the rest", key);
}

lamina_status lm_target_parse(lm_arena *arena, json_t *document, lm_target *target) {
    parser self = {.arena = arena, .target = target};
    for (int kind = LM_OP_FUSED + 1; kind < LM_KIND_COUNT; kind++) {
        self.kind_names[kind] = lm_kind_name(kind);
        LM_TRY(lm_map_put(&self.kinds, arena, self.kind_names[kind], (void *)&self.kind_names[kind]));
    }
    const lamina_status status = read_object(&self, document, target_fields, target, NULL);
    const char *path = "";
    for (int i = 0; i < self.depth; i++)
        LM_ALLOCATED(path = lm_arena_printf(arena, "%s%s%s", path, i ? "." : "", self.keys[i]));
    LM_TRY_IN(status, "%s", path);
    LM_TRY(check_engines(&target->npu, "npu"));
    return check_engines(&target->host, "host");
}
