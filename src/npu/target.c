#include "npu/target.h"

#include <math.h>
#include <unistd.h>

#include "report/text.h"

enum { MOST_BYTES = 1 << 20 };

/* From the build: the name and then the text of each file in targets/, and NULL. */
extern const char *const lm_target_files[][2];

const char *const lm_evidence_names[] = {"none", "estimate", "measurement", NULL};

const char *lm_target_name(int index) {
    for (int i = 0; i < index; i++)
        if (!lm_target_files[i][0])
            return NULL;
    return lm_target_files[index][0];
}

static bool find_built_in(const char *name, lm_bytes *file) {
    for (int i = 0; lm_target_files[i][0]; i++)
        if (strcmp(name, lm_target_files[i][0]) == 0) {
            *file = (lm_bytes){(const uint8_t *)lm_target_files[i][1], strlen(lm_target_files[i][1])};
            return true;
        }
    return false;
}

static void list_built_in(void) {
    for (int i = 0; lm_target_name(i); i++)
        lm_error_append("%s %s", i ? "," : "", lm_target_name(i));
}

static lamina_status read_file(lm_arena *arena, const char *name, lm_bytes *file) {
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    if (find_built_in(name, file))
        return LAMINA_OK;
    if (!strpbrk(name, "./") && access(name, F_OK) != 0) {
        lm_error_set("unknown target '%s'; give a target file, or one of", name);
        list_built_in();
        return LAMINA_ERROR_ARGUMENT;
    }
    LM_TRY(lm_file_read(arena, name, MOST_BYTES, file));
    if (lm_starts_with((const char *)file->data, byte_order_mark))
        *file = (lm_bytes){file->data + strlen(byte_order_mark), file->size - strlen(byte_order_mark)};
    return LAMINA_OK;
}

/* Lays the file over the built-in target that it is based on. The caller releases `*document`. */
static lamina_status read_document(lm_bytes file, json_t **document, bool *inherits_calibration) {
    json_error_t error;
    *document = json_loadb((const char *)file.data, file.size, JSON_REJECT_DUPLICATES, &error);
    LM_REQUIRE(*document, "line %d: %s", error.line, error.text);
    LM_REQUIRE(json_is_object(*document), "a target file is a JSON object");
    const char *base_name = json_string_value(json_object_get(*document, "based_on"));
    if (!base_name)
        return LAMINA_OK;
    if (!find_built_in(base_name, &file)) {
        lm_error_set("based_on: '%s' is not one of", base_name);
        list_built_in();
        return LAMINA_ERROR_INVALID;
    }
    json_t *own = *document;
    lamina_status status = read_document(file, document, inherits_calibration);
    *inherits_calibration = !json_object_get(own, "calibration");
    if (!*inherits_calibration)
        json_object_del(*document, "calibration");
    if (status == LAMINA_OK && json_object_update_recursive(*document, own) != 0)
        status = lm_out_of_memory();
    json_decref(own);
    return status;
}

lamina_status lm_target_load(lm_arena *arena, const char *name_or_path, lm_target **target) {
    LM_NEW(arena, *target, 1);
    lm_target *self = *target;
    self->given = name_or_path;
    LM_TRY(read_file(arena, name_or_path, &self->file));
    json_t *document;
    bool inherits_calibration = false;
    lamina_status status = read_document(self->file, &document, &inherits_calibration);
    if (status == LAMINA_OK)
        status = lm_target_parse(arena, document, self);
    json_decref(document);
    LM_TRY_IN(status, "%s", name_or_path);
    if (inherits_calibration && self->calibration.data)
        LM_ALLOCATED(self->calibration.data = lm_arena_printf(arena, "%s, for %s before this file's changes",
                                                              self->calibration.data, self->based_on));
    return LAMINA_OK;
}

double lm_target_error(const lm_target *target) {
    const lm_calibration *calibration = &target->calibration;
    return isnan(calibration->totals.left_out) ? calibration->convolutions.left_out : calibration->totals.left_out;
}

const char *lm_target_basis(const lm_target *target) {
    static const char *const bases[] = {"nothing: a bound", "vendor's estimates", "measurements"};
    return bases[target->calibration.evidence];
}

const char *lm_target_calibration(const lm_target *target, lm_arena *arena) {
    const lm_calibration *calibration = &target->calibration;
    if (calibration->evidence == LM_UNCALIBRATED)
        return "uncalibrated: no timing data, so the times are a lower bound from the stated rates";
    return lm_arena_printf(arena, "on %s (%s)", lm_target_basis(target), lm_text_or(calibration->data, "not named"));
}
