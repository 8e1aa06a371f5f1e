#include "cpu/chain_code.h"

/* Rows this long are worked on where they lie. Shorter ones are gathered, so that vectors are full. */
enum { WIDE_COLUMNS = 48, WIDE_REPEAT = 32, TRANSPOSED_COLUMNS = 96, TRANSPOSED_BAND = 8 * TRANSPOSED_COLUMNS };

typedef struct block {
    const lm_chain *chain;
    const lm_kernels *kernels;
    const lm_plane *planes;
    char *scratch;
    int64_t top, left, rows, columns;
    int64_t height;                         /* of all but the last blocks */
    lm_rows value[LM_MAX_INSTRUCTIONS + 1]; /* by instruction */
} block;

static bool is_flat(const block *at, int64_t row_stride, int64_t size) {
    return at->rows == 1 || row_stride == at->columns * size;
}

static bool is_usable(const block *at, lm_plane plane, int64_t size) {
    const bool fills_vectors = at->columns >= WIDE_COLUMNS || at->columns % (size == 1 ? 32 : 16) == 0;
    /* Bytes are made many vectors at a time, for which a row that repeats is better laid out in full. */
    const bool goes_by_rows = fills_vectors && (plane.row || (!at->chain->has_bytes && at->columns >= WIDE_REPEAT));
    return (at->columns == 1 || plane.column == size) && (is_flat(at, plane.row, size) || goes_by_rows);
}

static lm_rows load(const block *at, const lm_instruction *code, lm_rows spare) {
    const lm_plane from = lm_plane_at(at->planes[code->operand], at->top, at->left);
    if (is_usable(at, from, code->size))
        return (lm_rows){from.data, from.row};
    lm_move_plane(at->kernels, (lm_plane){spare.data, spare.stride, code->size}, from, at->rows, at->columns,
                  code->size);
    return spare;
}

static lm_floats floats_of(const block *at, int number) {
    return (lm_floats){at->value[number], lm_instruction_at(at->chain, number)->opcode == LM_SCALAR};
}

static void convert_halves(const lm_kernels *kernels, lm_opcode opcode, lm_rows to, lm_rows from, int64_t rows,
                           int64_t columns) {
    for (; rows > 0; rows--, to.data += to.stride, from.data += from.stride)
        if (opcode == LM_FROM_HALVES)
            kernels->from_halves((float *)to.data, (const uint16_t *)from.data, columns);
        else
            kernels->to_halves((uint16_t *)to.data, (const float *)from.data, columns);
}

static void compute(const block *at, const lm_instruction *code, lm_rows to) {
    bool is_one_row = is_flat(at, to.stride, code->size);
    for (int i = 0; i < LM_MOST_ARGUMENTS; i++) {
        const lm_instruction *argument = code->in[i] ? lm_instruction_at(at->chain, code->in[i]) : NULL;
        if (argument && argument->opcode != LM_SCALAR)
            is_one_row &= is_flat(at, at->value[code->in[i]].stride, argument->size);
    }
    const int64_t rows = is_one_row ? 1 : at->rows, columns = is_one_row ? at->rows * at->columns : at->columns;
    if (code->opcode == LM_CONVERT) {
        at->kernels->convert(&code->to, to, &code->from, at->value[code->in[LM_FIRST]], rows, columns);
    } else if (code->opcode == LM_LOOKUP) {
        at->kernels->lookup(code->table, to, at->value[code->in[LM_FIRST]], rows, columns);
    } else if (code->opcode == LM_UNARY) {
        at->kernels->unary(code->unary, code->alpha, code->beta, to, at->value[code->in[LM_FIRST]], rows, columns);
    } else if (code->opcode == LM_AFFINE) {
        lm_affine affine = code->affine;
        affine.x.rows = at->value[code->in[LM_FIRST]];
        affine.factor.rows = at->value[code->in[LM_SECOND]];
        affine.addend.rows = at->value[code->in[LM_ADDEND]];
        at->kernels->affine(&affine, to, rows, columns);
    } else if (code->opcode == LM_BINARY) {
        at->kernels->binary(code->binary, to, floats_of(at, code->in[LM_FIRST]), floats_of(at, code->in[LM_SECOND]),
                            rows, columns);
    } else {
        convert_halves(at->kernels, code->opcode, to, at->value[code->in[LM_FIRST]], rows, columns);
    }
}

/* Whether the operand's values are those that it had in the block before, which lay above or to the left. */
static bool repeats(const block *at, lm_plane operand, bool is_whole_width) {
    return is_whole_width ? at->top > 0 && operand.row == 0 : at->left > 0 && operand.column == 0 && at->height == 1;
}

static void run_block(block *at, bool is_whole_width) {
    const lm_chain *chain = at->chain;
    const lm_plane out = lm_plane_at(at->planes[0], at->top, at->left);
    for (int number = 1; number <= chain->length; number++) {
        lm_instruction *code = lm_instruction_at(chain, number);
        if (code->repeated && repeats(at, at->planes[code->repeated], is_whole_width))
            continue;
        lm_rows to = {at->scratch + (size_t)code->reg * LM_CHAIN_BLOCK * sizeof(float), at->columns * code->size};
        if (number == chain->length && is_usable(at, out, code->size))
            to = (lm_rows){out.data, out.row};
        if (code->opcode == LM_LOAD)
            to = load(at, code, to);
        else if (code->opcode == LM_SCALAR)
            to = (lm_rows){(char *)&code->alpha, 0};
        else
            compute(at, code, to);
        at->value[number] = to;
    }
    const lm_rows result = at->value[chain->length];
    const int64_t size = lm_instruction_at(chain, chain->length)->size;
    if (result.data != out.data)
        lm_move_plane(at->kernels, out, (lm_plane){result.data, result.stride, size}, at->rows, at->columns, size);
}

static bool transposes(const lm_chain *chain, const lm_plane *planes) {
    for (const lm_instruction *code = chain->code; code < chain->code + chain->length; code++)
        if (code->opcode == LM_LOAD && planes[code->operand].row == code->size &&
            planes[code->operand].column > code->size)
            return true;
    return false;
}

/* One operation on operands that are usable as they lie needs no scratch, and so no blocks. */
static bool is_direct(const block *whole) {
    const lm_chain *chain = whole->chain;
    const lm_instruction *last = lm_instruction_at(chain, chain->length);
    for (const lm_instruction *code = chain->code; code < last; code++)
        if (code->opcode != LM_SCALAR &&
            (code->opcode != LM_LOAD || !is_usable(whole, whole->planes[code->operand], code->size)))
            return false;
    return last->opcode != LM_LOAD && is_usable(whole, whole->planes[0], last->size);
}

/* To transpose, blocks are tall enough to read whole cache lines, and cover a band that stays in cache. */
void lm_chain_run(const lm_chain *chain, const lm_kernels *kernels, const lm_plane *planes, int64_t rows,
                  int64_t columns, char *scratch) {
    block at; /* an initialiser would clear all the values */
    at.chain = chain;
    at.kernels = kernels;
    at.planes = planes;
    at.scratch = scratch;
    at.value[0] = (lm_rows){0};
    at.top = at.left = 0;
    at.height = at.rows = rows;
    at.columns = columns;
    if (is_direct(&at)) {
        run_block(&at, true);
        return;
    }
    const bool goes_down = rows > 1 && columns > TRANSPOSED_COLUMNS && transposes(chain, planes);
    const int64_t elements = chain->has_only_bytes ? 4 * LM_CHAIN_BLOCK : LM_CHAIN_BLOCK;
    const int64_t tile_width = chain->has_only_bytes ? 2 * TRANSPOSED_COLUMNS : TRANSPOSED_COLUMNS;
    const int64_t width = lm_min(columns, goes_down ? tile_width : elements), height = elements / width;
    const int64_t band = goes_down ? TRANSPOSED_BAND : columns;
    at.height = height;
    for (int64_t start = 0; start < columns; start += band)
        for (at.top = 0; at.top < rows; at.top += height)
            for (at.left = start; at.left < lm_min(start + band, columns); at.left += width) {
                at.rows = lm_min(height, rows - at.top);
                at.columns = lm_min(width, columns - at.left);
                run_block(&at, width == columns);
            }
}
