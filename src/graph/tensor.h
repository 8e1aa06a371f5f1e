/* Tensors: a type, a shape in the file's own axis order, quantisation and, for constants, data. */
#pragma once

#include "base/arena.h"
#include "base/size.h"

typedef struct lm_node lm_node;

/* real = scale * (stored - zero). With a count above 1 there is one pair per index along `axis`. */
typedef struct lm_quant {
    int count; /* 0: not quantised */
    int axis;
    const float *scale;
    const int32_t *zero;
} lm_quant;

typedef struct lm_tensor {
    const char *name;
    const char *alias; /* of a graph input or output: its name in the graph's signature, or NULL */
    lamina_type type;
    lamina_shape shape;
    const char *const *dim_name; /* NULL, or one per axis: a free dimension's name or NULL */
    const int64_t *default_dim;  /* NULL, or one per axis: the extent that the file suggests for a free dimension */
    lm_quant quant;
    void *data;         /* dense and aligned for its type; in a graph, set on constants alone and never written */
    lm_node *producer;  /* NULL for constants and graph inputs */
    int id;             /* its index in the graph's tensors */
    const void *record; /* the file's own record, for its format's writer; NULL if it has none */
} lm_tensor;

#define LM_UNKNOWN_SHAPE ((lamina_shape){.rank = -1})
/* LM_SHAPE(1, 3, 224, 224) */
#define LM_SHAPE(...) ((lamina_shape){.rank = LM_COUNT(((int64_t[]){__VA_ARGS__})), .dim = {__VA_ARGS__}})

bool lm_type_is_float(lamina_type type);
/* The range of an integer type of up to 32 bits. */
int64_t lm_type_min(lamina_type type);
int64_t lm_type_max(lamina_type type);

bool lm_shape_is_known(const lamina_shape *shape);
bool lm_shape_equal(const lamina_shape *a, const lamina_shape *b);
/* Refuses a shape that is unknown or too large. One that passes can be multiplied out without overflow. */
lamina_status lm_shape_check(const lamina_shape *shape);
/* The product of the extents of axes `first` to `end` - 1. */
int64_t lm_shape_product(const lamina_shape *shape, int first, int end);
int64_t lm_shape_count(const lamina_shape *shape);
/* Row-major strides, in elements. */
void lm_shape_strides(const lamina_shape *shape, int64_t stride[LAMINA_MAX_RANK]);

typedef struct lm_shape_text {
    char text[LAMINA_MAX_RANK * 21];
} lm_shape_text;
/* "1x3x224x224", with "?" for what is unknown. Use as lm_shape_format(&shape).text inside one call. */
lm_shape_text lm_shape_format(const lamina_shape *shape);

static inline bool lm_is_byte(const lm_tensor *tensor) {
    return tensor->type == LAMINA_INT8 || tensor->type == LAMINA_UINT8;
}

int64_t lm_tensor_count(const lm_tensor *tensor);
size_t lm_tensor_bytes(const lm_tensor *tensor);
/* Points `data` at memory for the tensor's type and shape, not zeroed. */
lamina_status lm_tensor_alloc(lm_tensor *tensor, lm_arena *arena);

/* One stored element of any type, with no regard to quantisation. A float saturates when read as an integer. */
double lm_tensor_number(const lm_tensor *tensor, int64_t index);
int64_t lm_tensor_int(const lm_tensor *tensor, int64_t index);
/* One element's real value: dequantised if the tensor is quantised. */
float lm_tensor_real(const lm_tensor *tensor, int64_t index);
/* Every element's real value. */
void lm_tensor_to_reals(const lm_tensor *tensor, float *reals);
/* The inverse, for quantised and floating-point tensors. */
void lm_tensor_from_reals(lm_tensor *tensor, const float *reals);

/* Whether equal stored values mean equal real values in both. */
bool lm_tensor_same_encoding(const lm_tensor *a, const lm_tensor *b);
/* Gives the tensor one scale and zero point. */
lamina_status lm_tensor_set_quant(lm_tensor *tensor, lm_arena *arena, float scale, int32_t zero);

/* A graph's input or output, with the type, shape and data that a run gave it. */
lm_tensor lm_tensor_with_data(const lm_tensor *declaration, const lamina_tensor *data);
