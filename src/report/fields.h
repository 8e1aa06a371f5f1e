/* The report's structures described as tables, so that each field is initialised, written and read back by one rule. */
#pragma once

#include "report/report.h"

typedef enum lm_field_type {
    LM_FIELD_NUMBER,
    LM_FIELD_TEXT,
    LM_FIELD_FLAG,
    LM_FIELD_CHOICE,  /* an enum */
    LM_FIELD_NAMES,   /* lm_names */
    LM_FIELD_RECORD,  /* a structure in place */
    LM_FIELD_RECORDS, /* an array of structures, with a count */
    LM_FIELD_INDICES, /* an array of int, with a count */
} lm_field_type;

typedef struct lm_record lm_record;

typedef struct lm_field {
    const char *key;
    lm_field_type type;
    size_t offset, count_offset;
    const char *const *choices;
    const lm_record *record;
} lm_field;

struct lm_record {
    const lm_field *fields;
    int field_count;
    size_t size;
};

extern const lm_record lm_report_record, lm_layer_record;

/* Between the names of one cell of a CSV. */
#define LM_NAME_SEPARATOR " | "

/* The member of `object` at `offset`, as a `type`. */
#define LM_MEMBER(type, object, offset) (*(type *)((char *)(object) + (offset)))

/* Makes a zeroed object's numbers unknown. */
void lm_record_init(const lm_record *record, void *object);
/* Makes every string of the object printable. */
lamina_status lm_record_clean(const lm_record *record, void *object, lm_arena *arena);

/* NULL for the choice that means unknown. */
const char *lm_choice_name(const lm_field *field, const void *object);
/* The index of `name`, in either case, or -1. */
int lm_choice_find(const char *const *choices, const char *name);
