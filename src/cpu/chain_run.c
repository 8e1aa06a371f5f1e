#include "cpu/chain_code.h"

static bool is_flat(lm_plane plane, int64_t rows, int64_t columns, int64_t size) {
    return (columns == 1 || plane.column == size) && (rows == 1 || plane.row == columns * size);
}

static lm_floats floats_of(const lm_chain *chain, char *const *value, int index) {
    return (lm_floats){(const float *)value[index], chain->code[index].opcode == LM_SCALAR};
}

/* `value` holds the results of the block above, if `is_below` one. */
static void run_block(const lm_chain *chain, const lm_kernels *kernels, const lm_plane *planes, int64_t top,
                      int64_t left, int64_t rows, int64_t columns, char *scratch, char **value, bool is_below) {
    const int64_t count = rows * columns, out_size = chain->code[chain->length - 1].size;
    const lm_plane out = lm_plane_at(planes[0], top, left);
    char *to = NULL;
    for (int i = 0; i < chain->length; i++) {
        lm_instruction *code = &chain->code[i];
        if (is_below && code->repeated && planes[code->repeated].row == 0)
            continue;
        to = i == chain->length - 1 && is_flat(out, rows, columns, out_size)
                 ? out.data
                 : scratch + (size_t)code->reg * LM_CHAIN_BLOCK * sizeof(float);
        switch (code->opcode) {
        case LM_LOAD: {
            const lm_plane from = lm_plane_at(planes[code->a], top, left);
            if (is_flat(from, rows, columns, code->size))
                to = from.data;
            else
                lm_copy_plane((lm_plane){to, columns * code->size, code->size}, from, rows, columns, code->size);
            break;
        }
        case LM_SCALAR: to = (char *)&code->alpha; break;
        case LM_CONVERT:
            kernels->convert(&code->to, (lm_rows){to, 0}, &code->from, (lm_rows){value[code->a], 0}, 1, count);
            break;
        case LM_FROM_HALVES: kernels->from_halves((float *)to, (const uint16_t *)value[code->a], count); break;
        case LM_TO_HALVES: kernels->to_halves((uint16_t *)to, (const float *)value[code->a], count); break;
        case LM_LOOKUP: kernels->lookup(code->table, (uint8_t *)to, (const uint8_t *)value[code->a], count); break;
        case LM_UNARY:
            kernels->unary(code->unary, code->alpha, code->beta, (float *)to, (const float *)value[code->a], count);
            break;
        case LM_BINARY:
            kernels->binary(code->binary, (float *)to, floats_of(chain, value, code->a),
                            floats_of(chain, value, code->b), count);
            break;
        }
        value[i] = to;
    }
    if (to != out.data)
        lm_copy_plane(out, (lm_plane){to, columns * out_size, out_size}, rows, columns, out_size);
}

void lm_chain_run(const lm_chain *chain, const lm_kernels *kernels, const lm_plane *planes, int64_t rows,
                  int64_t columns, char *scratch) {
    const int64_t width = lm_min(columns, LM_CHAIN_BLOCK), height = LM_CHAIN_BLOCK / width;
    char *value[LM_MAX_INSTRUCTIONS];
    for (int64_t top = 0; top < rows; top += height)
        for (int64_t left = 0; left < columns; left += width)
            run_block(chain, kernels, planes, top, left, lm_min(height, rows - top), lm_min(width, columns - left),
                      scratch, value, top > 0 && width == columns);
}
