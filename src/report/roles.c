#include "report/roles.h"

#include <ctype.h>
#include <strings.h>

#include "report/text.h"

/* An operator's name is compared without case or punctuation, and the longest of these that it starts with counts. */
static const struct known_op {
    const char *spelling, *op;
    lm_role role;
} known_ops[] = {
    {"conv", "Conv", LM_ROLE_CONVOLUTION},
    {"depthconv", "DepthwiseConv", LM_ROLE_CONVOLUTION},
    {"depthwise", "DepthwiseConv", LM_ROLE_CONVOLUTION},
    {"dw", "DepthwiseConv", LM_ROLE_CONVOLUTION},
    {"groupconv", "Conv", LM_ROLE_CONVOLUTION},
    {"fusedconv", "Conv", LM_ROLE_CONVOLUTION},
    {"nhwcfusedconv", "Conv", LM_ROLE_CONVOLUTION},
    {"qlinearconv", "Conv", LM_ROLE_CONVOLUTION},
    {"im2colconv", "Conv", LM_ROLE_CONVOLUTION},
    {"deconv", "ConvTranspose", LM_ROLE_CONVOLUTION},
    {"convtranspose", "ConvTranspose", LM_ROLE_CONVOLUTION},
    {"transposeconv", "ConvTranspose", LM_ROLE_CONVOLUTION},
    {"fc", "FullyConnected", LM_ROLE_MATRIX},
    {"fullyconnected", "FullyConnected", LM_ROLE_MATRIX},
    {"linear", "FullyConnected", LM_ROLE_MATRIX},
    {"gemm", "Gemm", LM_ROLE_MATRIX},
    {"matmul", "MatMul", LM_ROLE_MATRIX},
    {"batchmatmul", "MatMul", LM_ROLE_MATRIX},
    {"add", "Add", LM_ROLE_EPILOGUE},
    {"eltwise", "Eltwise", LM_ROLE_EPILOGUE},
    {"eltwiseadd", "Add", LM_ROLE_EPILOGUE},
    {"mul", "Mul", LM_ROLE_EPILOGUE},
    {"bias", "Bias", LM_ROLE_EPILOGUE},
    {"scale", "Scale", LM_ROLE_EPILOGUE},
    {"batchnorm", "BatchNormalization", LM_ROLE_EPILOGUE},
    {"fusedbatchnorm", "BatchNormalization", LM_ROLE_EPILOGUE},
    {"activation", "Activation", LM_ROLE_EPILOGUE},
    {"clamp", "Clip", LM_ROLE_EPILOGUE},
    {"clip", "Clip", LM_ROLE_EPILOGUE},
    {"relu", "Relu", LM_ROLE_EPILOGUE},
    {"relu6", "Relu6", LM_ROLE_EPILOGUE},
    {"leakyrelu", "LeakyRelu", LM_ROLE_EPILOGUE},
    {"prelu", "PRelu", LM_ROLE_EPILOGUE},
    {"sigmoid", "Sigmoid", LM_ROLE_EPILOGUE},
    {"logistic", "Sigmoid", LM_ROLE_EPILOGUE},
    {"hardsigmoid", "HardSigmoid", LM_ROLE_EPILOGUE},
    {"hardswish", "HardSwish", LM_ROLE_EPILOGUE},
    {"hswish", "HardSwish", LM_ROLE_EPILOGUE},
    {"swish", "Swish", LM_ROLE_EPILOGUE},
    {"silu", "Swish", LM_ROLE_EPILOGUE},
    {"quickgelu", "Swish", LM_ROLE_EPILOGUE},
    {"pad", "Pad", LM_ROLE_PAD},
    {"constantpad", "Pad", LM_ROLE_PAD},
    {"transpose", "Transpose", LM_ROLE_LAYOUT},
    {"perm", "Transpose", LM_ROLE_LAYOUT},
    {"reformat", "Reformat", LM_ROLE_LAYOUT},
    {"reorder", "Reorder", LM_ROLE_LAYOUT},
    {"layout", "Layout", LM_ROLE_LAYOUT},
    {"relayout", "Layout", LM_ROLE_LAYOUT},
    {"copy", "Copy", LM_ROLE_LAYOUT},
    {"memcpy", "Copy", LM_ROLE_LAYOUT},
    {"convert", "Convert", LM_ROLE_OTHER},
    {"quantize", "Quantize", LM_ROLE_OTHER},
    {"dequantize", "Dequantize", LM_ROLE_OTHER},
    {"concat", "Concat", LM_ROLE_OTHER},
    {"reshape", "Reshape", LM_ROLE_VIEW},
    {"flat", "Flatten", LM_ROLE_VIEW},
    {"squeeze", "Squeeze", LM_ROLE_VIEW},
    {"unsqueeze", "Unsqueeze", LM_ROLE_VIEW},
    {"expanddims", "Unsqueeze", LM_ROLE_VIEW},
    {"slice", "Slice", LM_ROLE_OTHER},
    {"split", "Split", LM_ROLE_OTHER},
    {"resize", "Resize", LM_ROLE_OTHER},
    {"softmax", "Softmax", LM_ROLE_OTHER},
    {"priorbox", "PriorBox", LM_ROLE_OTHER},
    {"pool", "Pool", LM_ROLE_OTHER},
    {"maxpool", "MaxPool", LM_ROLE_OTHER},
    {"avgpool", "AveragePool", LM_ROLE_OTHER},
    {"averagepool", "AveragePool", LM_ROLE_OTHER},
    {"globalaveragepool", "GlobalAveragePool", LM_ROLE_OTHER},
};

static const struct known_op *find_op(const char *text, size_t length) {
    char plain[24] = "";
    for (size_t i = 0, size = 0; i < length && size + 1 < sizeof plain; i++)
        if (isalnum((unsigned char)text[i]))
            plain[size++] = (char)tolower((unsigned char)text[i]);
    const struct known_op *best = NULL;
    for (const struct known_op *known = known_ops; known < known_ops + LM_COUNT(known_ops); known++)
        if (*plain == *known->spelling && lm_starts_with(plain, known->spelling) &&
            (!best || strlen(known->spelling) > strlen(best->spelling)))
            best = known;
    return best;
}

lm_role lm_op_role(const char *op) {
    const struct known_op *known = find_op(op, strcspn(op, "+"));
    return known ? known->role : LM_ROLE_OTHER;
}

const char *lm_next_op(const char *op) {
    const char *plus = strchr(op, '+');
    return plus ? plus + 1 : NULL;
}

lm_role lm_layer_role(const lm_layer *layer) {
    lm_role role = LM_ROLE_OTHER;
    for (const char *op = layer->op; op; op = lm_next_op(op)) {
        const lm_role part = lm_op_role(op);
        if (lm_role_multiplies(part))
            return part;
        role = op == layer->op || part == role ? part : LM_ROLE_OTHER;
    }
    return role;
}

static const struct known_op *op_in_path(const char *path, const char *end) {
    const char *last = path;
    for (const char *at = path; at < end; at++)
        if (strchr("/.(", *at) && isalpha((unsigned char)at[1]))
            last = at + 1;
    const struct known_op *known = find_op(last, (size_t)(end - last));
    /* In "conv4_mbox_perm" the last word decides. */
    const char *word = memrchr(last, '_', (size_t)(end - last));
    const struct known_op *suffix = word ? find_op(word, (size_t)(end - word)) : NULL;
    return suffix && !(known && strlen(known->spelling) > (size_t)(word - last)) ? suffix : known;
}

/* TFLite's converter joins the names of the nodes that it fuses with semicolons. */
const char *lm_op_in_name(const char *name) {
    const struct known_op *best = NULL;
    for (const char *end; *name; name = end + (*end != 0)) {
        end = strchrnul(name, ';');
        const struct known_op *known = op_in_path(name, end);
        if (known && (!best || lm_role_multiplies(known->role)))
            best = known;
    }
    return best ? best->op : NULL;
}
