#include "report/fields.h"

#include <strings.h>

#include "report/text.h"

const char *const lm_source_names[] = {"imported", "measured", "estimated", "inspected", NULL};
const char *const lm_unit_names[] = {"", "cpu", "gpu", "npu", NULL};
const char *const lm_finding_names[] = {"fallback",         "unfused",        "layout", "uncosted",
                                        "collapsed_scores", "far_from_floor", NULL};

/* Each table defines OWNER as the structure that it describes. */
#define FIELD(member, ...) \
    { .key = #member, .offset = offsetof(OWNER, member), .type = __VA_ARGS__ }
#define NUMBER(member) FIELD(member, LM_FIELD_NUMBER)
#define TEXT(member) FIELD(member, LM_FIELD_TEXT)
#define RECORDS(member, count, of) \
    FIELD(member, LM_FIELD_RECORDS, .count_offset = offsetof(OWNER, count), .record = &(of))
#define RECORD_OF(fields) \
    { fields, LM_COUNT(fields), sizeof(OWNER) }

#define OWNER lm_timing
static const lm_field timing_fields[] = {NUMBER(min_us), NUMBER(median_us), NUMBER(mean_us),   NUMBER(p90_us),
                                         NUMBER(p99_us), NUMBER(max_us),    NUMBER(stddev_us), NUMBER(spread_us)};
static const lm_record timing_record = RECORD_OF(timing_fields);
#undef OWNER

#define OWNER lm_layer_part
static const lm_field part_fields[] = {TEXT(name), TEXT(op), NUMBER(macs)};
static const lm_record part_record = RECORD_OF(part_fields);
#undef OWNER

#define OWNER lm_layer
static const lm_field layer_fields[] = {
    TEXT(name),
    FIELD(origin, LM_FIELD_NAMES),
    TEXT(op),
    FIELD(unit, LM_FIELD_CHOICE, .choices = lm_unit_names),
    TEXT(kernel),
    TEXT(precision),
    TEXT(shape),
    NUMBER(time_us),
    NUMBER(spread_us),
    NUMBER(min_us),
    NUMBER(max_us),
    NUMBER(stddev_us),
    NUMBER(floor_us),
    NUMBER(tuning_us),
    NUMBER(untuned_us),
    NUMBER(macs),
    NUMBER(ops),
    NUMBER(parameters),
    NUMBER(bytes_read),
    NUMBER(bytes_written),
    NUMBER(weight_bytes),
    NUMBER(live_bytes),
    NUMBER(bits_in),
    NUMBER(bits_out),
    NUMBER(bits_weight),
    NUMBER(cycles),
    NUMBER(mac_cycles),
    NUMBER(mac_us),
    TEXT(layout_in),
    TEXT(layout_out),
    TEXT(reason),
    TEXT(caused_by),
    FIELD(tensors, LM_FIELD_NAMES),
    RECORDS(parts, part_count, part_record),
};
const lm_record lm_layer_record = RECORD_OF(layer_fields);
#undef OWNER

#define OWNER lm_finding
static const lm_field finding_fields[] = {
    FIELD(kind, LM_FIELD_CHOICE, .choices = lm_finding_names),
    TEXT(text),
    NUMBER(saves_us),
    FIELD(upper_bound, LM_FIELD_FLAG),
    FIELD(layers, LM_FIELD_INDICES, .count_offset = offsetof(OWNER, layer_count)),
};
static const lm_record finding_record = RECORD_OF(finding_fields);
#undef OWNER

#define OWNER lm_report_port
static const lm_field port_fields[] = {TEXT(name), TEXT(type), TEXT(shape), NUMBER(scale), NUMBER(zero_point)};
static const lm_record port_record = RECORD_OF(port_fields);
#undef OWNER

#define OWNER lm_detail
static const lm_field detail_fields[] = {TEXT(key), TEXT(value)};
static const lm_record detail_record = RECORD_OF(detail_fields);
#undef OWNER

#define OWNER lm_report
static const lm_field report_fields[] = {
    FIELD(source, LM_FIELD_CHOICE, .choices = lm_source_names),
    TEXT(tool),
    TEXT(model),
    TEXT(device),
    TEXT(kind),
    NUMBER(total_us),
    NUMBER(remainder_us),
    TEXT(remainder),
    NUMBER(timed_total_us),
    FIELD(latency, LM_FIELD_RECORD, .record = &timing_record),
    FIELD(preprocess, LM_FIELD_RECORD, .record = &timing_record),
    FIELD(postprocess, LM_FIELD_RECORD, .record = &timing_record),
    NUMBER(load_us),
    NUMBER(first_run_us),
    NUMBER(warmup_us),
    NUMBER(tuning_us),
    NUMBER(untuned_us),
    NUMBER(runs),
    NUMBER(threads),
    NUMBER(streams),
    NUMBER(fps),
    NUMBER(min_fps),
    NUMBER(max_fps),
    NUMBER(macs),
    NUMBER(ops),
    NUMBER(parameters),
    NUMBER(ops_per_second),
    NUMBER(model_bytes),
    NUMBER(weight_bytes),
    NUMBER(arena_bytes),
    NUMBER(peak_memory_bytes),
    NUMBER(ram_bytes),
    NUMBER(cpu_load),
    NUMBER(temperature_c),
    NUMBER(power_w),
    NUMBER(energy_j),
    NUMBER(peak_macs_per_us),
    NUMBER(peak_bytes_per_us),
    TEXT(calibration),
    NUMBER(error_percent),
    RECORDS(inputs, input_count, port_record),
    RECORDS(outputs, output_count, port_record),
    RECORDS(details, detail_count, detail_record),
    FIELD(notes, LM_FIELD_NAMES),
    RECORDS(findings, finding_count, finding_record),
    RECORDS(layers, layer_count, lm_layer_record),
};
const lm_record lm_report_record = RECORD_OF(report_fields);
#undef OWNER

void lm_record_init(const lm_record *record, void *object) {
    for (const lm_field *field = record->fields; field < record->fields + record->field_count; field++) {
        if (field->type == LM_FIELD_NUMBER)
            LM_MEMBER(double, object, field->offset) = NAN;
        else if (field->type == LM_FIELD_RECORD)
            lm_record_init(field->record, (char *)object + field->offset);
    }
}

static lamina_status clean(const char **text, lm_arena *arena) {
    if (*text)
        LM_ALLOCATED(*text = lm_text_printable(arena, *text));
    return LAMINA_OK;
}

lamina_status lm_record_clean(const lm_record *record, void *object, lm_arena *arena) {
    for (const lm_field *field = record->fields; field < record->fields + record->field_count; field++) {
        if (field->type == LM_FIELD_TEXT) {
            LM_TRY(clean(&LM_MEMBER(const char *, object, field->offset), arena));
        } else if (field->type == LM_FIELD_NAMES) {
            const lm_names names = LM_MEMBER(lm_names, object, field->offset);
            for (int i = 0; i < names.count; i++)
                LM_TRY(clean(&names.items[i], arena));
        } else if (field->type == LM_FIELD_RECORDS) {
            char *items = LM_MEMBER(char *, object, field->offset);
            for (int i = 0; i < LM_MEMBER(int, object, field->count_offset); i++)
                LM_TRY(lm_record_clean(field->record, items + (size_t)i * field->record->size, arena));
        }
    }
    return LAMINA_OK;
}

const char *lm_choice_name(const lm_field *field, const void *object) {
    const char *name = field->choices[LM_MEMBER(const unsigned, object, field->offset)];
    return *name ? name : NULL;
}

int lm_choice_find(const char *const *choices, const char *name) {
    for (int i = 0; choices[i]; i++)
        if (strcasecmp(choices[i], name) == 0)
            return i;
    return -1;
}
