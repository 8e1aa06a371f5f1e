/* The operators. Each has the inputs, attributes and meaning of the newest ONNX operator of its name, unless noted;
 * readers bring other opsets and formats to that form. Beyond ONNX:
 * - A spatial operator's "channel_axis" is 1, the default, or -1 for channels last.
 * - "clamp_min" and "clamp_max" bound the real values of any arithmetic operator's first output.
 * - "index_type" is the lamina_type of an output of indices or extents, where it is not int64.
 * - A quantised or float16 tensor stands for its real values; see LM_OP_REAL in op.h. */
#pragma once

typedef enum lm_op {
    LM_OP_UNSUPPORTED, /* kept so that the graph can still be described and written */
    LM_OP_FUSED,       /* its parts, in order */

    /* Element-wise. */
    LM_OP_ABS,
    LM_OP_ACOS,
    LM_OP_ACOSH,
    LM_OP_ASIN,
    LM_OP_ASINH,
    LM_OP_ATAN,
    LM_OP_ATANH,
    LM_OP_BITWISE_NOT,
    LM_OP_CEIL,
    LM_OP_CELU,
    LM_OP_CLIP,
    LM_OP_COS,
    LM_OP_COSH,
    LM_OP_ELU,
    LM_OP_ERF,
    LM_OP_EXP,
    LM_OP_EXPM1,
    LM_OP_FLOOR,
    LM_OP_GELU,
    LM_OP_HARD_SIGMOID,
    LM_OP_HARD_SWISH,
    LM_OP_IS_INF,
    LM_OP_IS_NAN,
    LM_OP_LEAKY_RELU,
    LM_OP_LOG,
    LM_OP_LOG1P,
    LM_OP_MISH,
    LM_OP_NEG,
    LM_OP_NOT,
    LM_OP_RECIPROCAL,
    LM_OP_RELU,
    LM_OP_ROUND,
    LM_OP_SELU,
    LM_OP_SHRINK,
    LM_OP_SIGMOID,
    LM_OP_SIGN,
    LM_OP_SIN,
    LM_OP_SINH,
    LM_OP_SOFTPLUS,
    LM_OP_SOFTSIGN,
    LM_OP_SQRT,
    LM_OP_SWISH,
    LM_OP_TAN,
    LM_OP_TANH,
    LM_OP_THRESHOLDED_RELU,
    LM_OP_ADD,
    LM_OP_AND,
    LM_OP_BIT_SHIFT,
    LM_OP_BITWISE_AND,
    LM_OP_BITWISE_OR,
    LM_OP_BITWISE_XOR,
    LM_OP_DIV,
    LM_OP_EQUAL,
    LM_OP_GREATER,
    LM_OP_GREATER_OR_EQUAL,
    LM_OP_LESS,
    LM_OP_LESS_OR_EQUAL,
    LM_OP_MAX,
    LM_OP_MEAN,
    LM_OP_MIN,
    LM_OP_MOD,
    LM_OP_MUL,
    LM_OP_OR,
    LM_OP_POW,
    LM_OP_PRELU,
    LM_OP_SUB,
    LM_OP_SUM,
    LM_OP_WHERE,
    LM_OP_XOR,
    LM_OP_CAST, /* "to" is a lamina_type; works on stored values */
    LM_OP_CAST_LIKE,
    LM_OP_CONVERT, /* the same real values in the output's own type and quantisation */
    LM_OP_ATAN2,
    LM_OP_FLOOR_DIV,
    LM_OP_FLOOR_MOD,
    LM_OP_NOT_EQUAL,
    LM_OP_RSQRT,
    LM_OP_SELECT, /* Where, except that a vector of conditions runs along the first axis */
    LM_OP_SQUARE,
    LM_OP_SQUARED_DIFFERENCE,
    LM_OP_TABLE, /* (x, table): 8-bit x looks up one of 256 stored values by its bits */

    /* Quantisation with scales as inputs. */
    LM_OP_DEQUANTIZE_LINEAR,
    LM_OP_DYNAMIC_QUANTIZE_LINEAR,
    LM_OP_QUANTIZE_LINEAR,
    LM_OP_CONV_INTEGER,
    LM_OP_MATMUL_INTEGER,
    LM_OP_PACKED_MATMUL, /* com.microsoft's MatMulNBits */
    LM_OP_QLINEAR,       /* lm_op "op" on triples (tensor, scale, zero point), then the output's scale and zero point;
                          * a triple's scale is omitted for a bias or a tensor that is not quantised */

    /* Shapes and data movement. */
    LM_OP_COL2IM,
    LM_OP_COMPRESS,
    LM_OP_CONCAT,
    LM_OP_CONSTANT_OF_SHAPE,
    LM_OP_DEPTH_TO_SPACE,
    LM_OP_EXPAND,
    LM_OP_EYE_LIKE,
    LM_OP_FLATTEN,
    LM_OP_GATHER,
    LM_OP_GATHER_ELEMENTS,
    LM_OP_GATHER_ND,
    LM_OP_IDENTITY,
    LM_OP_ONE_HOT, /* with "wrap" 0, a negative index is out of range */
    LM_OP_PAD,     /* with "paired", each axis's two amounts stand together */
    LM_OP_RANGE,
    LM_OP_RESHAPE,
    LM_OP_REVERSE_SEQUENCE,
    LM_OP_SCATTER_ELEMENTS,
    LM_OP_SCATTER_ND,
    LM_OP_SHAPE,
    LM_OP_SIZE,
    LM_OP_SLICE,
    LM_OP_SPACE_TO_DEPTH,
    LM_OP_SPLIT, /* a size of -1 takes the rest */
    LM_OP_SQUEEZE,
    LM_OP_TILE,
    LM_OP_TRANSPOSE,
    LM_OP_TRILU,
    LM_OP_UNIQUE,
    LM_OP_UNSQUEEZE,
    LM_OP_CONSTANT, /* the tensor "value" */
    LM_OP_STACK,    /* joins its inputs along a new "axis" */
    LM_OP_UNSTACK,  /* one output per index along "axis", which is dropped */
    /* TensorFlow's operators of these names. */
    LM_OP_STRIDED_SLICE, /* (x, begin, end, strides) with its five masks; "relative_end" counts ends from the begins */
    LM_OP_SIZED_SLICE,   /* (x, begin, size) */
    LM_OP_UPDATE_SLICE,  /* (x, update, begin), with the update moved until it fits */
    LM_OP_BROADCAST_SHAPES, /* (shape, shape) */
    LM_OP_BATCH_GATHER,     /* Gather with "batch_dims" */
    LM_OP_BATCH_TO_SPACE,   /* (x, block shape, crops) */
    LM_OP_SPACE_TO_BATCH,   /* (x, block shape, paddings) */

    /* Windows and matrices. "weight_layout" is "OHWI", "IHWO", "HWIO" or "HWOI" where it is not ONNX's; a "group" of 0
     * is inferred from the shapes. With "hybrid" set, a float input is quantised as it arrives (lm_dynamic_range; see
     * lm_hybrid) to meet quantised weights. */
    LM_OP_AFFINE_GRID,
    LM_OP_ATTENTION,
    LM_OP_AVERAGE_POOL,
    LM_OP_CONV,
    LM_OP_CONV_TRANSPOSE, /* input 3 may stand for "output_shape" */
    LM_OP_DEFORM_CONV,
    LM_OP_DFT,
    LM_OP_EINSUM,
    LM_OP_GEMM,
    LM_OP_GLOBAL_AVERAGE_POOL,
    LM_OP_GLOBAL_LP_POOL,
    LM_OP_GLOBAL_MAX_POOL,
    LM_OP_GRID_SAMPLE,
    LM_OP_LP_POOL,
    LM_OP_MATMUL,
    LM_OP_MAX_POOL,
    LM_OP_MAX_UNPOOL,
    /* The "nearest_mode" of opset 10 is "floor_up_ceil_down". With "by_step", coordinates are multiplied by the inverse
     * of the scale, which rounds differently. */
    LM_OP_RESIZE,
    LM_OP_FULLY_CONNECTED, /* (x, weights [out, in], bias): x is rows of `in`; "keepdims" keeps its leading axes */
    LM_OP_ARGMAX_POOL,     /* MaxPool whose second output is each maximum's place within its window */
    LM_OP_UNPOOL,          /* (values, places): the inverse, with zeros elsewhere */

    /* Reductions and normalisations. With "flatten" set, a softmax spans "axis" and all axes after it. */
    LM_OP_ARGMAX,
    LM_OP_ARGMIN,
    LM_OP_BATCH_NORMALIZATION,
    LM_OP_BATCH_STANDARDIZATION, /* BatchNormalization in training mode: by the batch's own statistics */
    LM_OP_CUMSUM,
    LM_OP_GROUP_NORMALIZATION,
    LM_OP_HARDMAX,
    LM_OP_INSTANCE_NORMALIZATION,
    LM_OP_LAYER_NORMALIZATION,
    LM_OP_LOG_SOFTMAX,
    LM_OP_LP_NORMALIZATION,
    LM_OP_LRN,
    LM_OP_REDUCE_L1,
    LM_OP_REDUCE_L2,
    LM_OP_REDUCE_LOG_SUM,
    LM_OP_REDUCE_LOG_SUM_EXP,
    LM_OP_REDUCE_MAX,
    LM_OP_REDUCE_MEAN,
    LM_OP_REDUCE_MIN,
    LM_OP_REDUCE_PROD,
    LM_OP_REDUCE_SUM,
    LM_OP_REDUCE_SUM_SQUARE,
    LM_OP_RMS_NORMALIZATION,
    LM_OP_SOFTMAX, /* of its input times "beta" */
    LM_OP_TOPK,

    /* Detection. */
    LM_OP_MAX_ROI_POOL,
    LM_OP_NON_MAX_SUPPRESSION,
    LM_OP_NONZERO, /* with "transposed", one row per element */
    LM_OP_ROI_ALIGN,
    LM_OP_DETECTION_POST_PROCESS, /* SSD decoding and suppression: gives boxes, classes, scores and their count */
    /* (boxes, scores, limit, overlap, score threshold, soft sigma): gives `limit` indices, padded with zeros, then
     * their scores if there is a sigma, then their count. */
    LM_OP_PADDED_SUPPRESSION,

    /* A sequence is a tensor of bytes, into which its tensors are packed. */
    LM_OP_CONCAT_FROM_SEQUENCE,
    LM_OP_SEQUENCE_AT,
    LM_OP_SEQUENCE_CONSTRUCT,
    LM_OP_SEQUENCE_EMPTY,
    LM_OP_SEQUENCE_ERASE,
    LM_OP_SEQUENCE_INSERT,
    LM_OP_SEQUENCE_LENGTH,
    LM_OP_SPLIT_TO_SEQUENCE,

    /* Recurrence and control flow. What a subgraph uses of outer graphs follows the node's other inputs, "captures" of
     * them, and follows the subgraph's own inputs in the same order. */
    LM_OP_GRU,
    LM_OP_IF,
    LM_OP_LOOP,
    LM_OP_LSTM,
    LM_OP_RNN,
    LM_OP_SCAN,
    LM_OP_SEQUENCE_LSTM, /* (x, 4 weights, 4 recurrent weights, 4 biases), for input, forget, cell and output gates */
    LM_OP_WHILE,         /* passes its inputs through "body" for as long as "condition" holds of them */

    LM_OP_COUNT
} lm_op;
