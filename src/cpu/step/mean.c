#include "cpu/step/mean.h"

#include "graph/rounding.h"

lm_pooling lm_pooling_of(const lm_tensor *tensor, bool is_maximum) {
    const lm_encoding encoding = lm_encoding_of(tensor);
    const lm_pool_op of_reals = is_maximum ? LM_POOL_MAX : LM_POOL_SUM;
    const lm_pool_op of_bytes = is_maximum ? LM_POOL_MAX_BYTES : LM_POOL_SUM_BYTES;
    return (lm_pooling){.op = encoding.storage == LM_STORE_REAL ? of_reals : of_bytes,
                        .flip = encoding.flip,
                        .zero = encoding.zero,
                        .scale = 1,
                        .low = -INFINITY,
                        .high = INFINITY};
}

bool lm_mean_of(const lm_node *node, int64_t most_taps, lm_mean *mean) {
    const lm_tensor *input = node->input[0], *output = node->output[0];
    if (!lm_has_kernel_encoding(input) || !lm_has_kernel_encoding(output) || input->quant.count != output->quant.count)
        return false;
    *mean = (lm_mean){lm_encoding_of(input).scale, lm_finish_of(node)};
    return !output->quant.count || most_taps <= INT32_MAX / UINT8_MAX;
}

void lm_mean_run(const lm_mean *mean, const lm_kernels *kernels, lm_pooling sum, int64_t count, lm_rows to,
                 lm_rows from, int64_t rows, int64_t columns, char *scratch) {
    const float share = 1.0f / (float)lm_max(count, 1);
    if (sum.op == LM_POOL_SUM) {
        sum.scale = share;
        sum.low = mean->finish.low;
        sum.high = mean->finish.high;
        kernels->pool(&sum, to, from, rows, columns);
        return;
    }
    const int64_t width = lm_min(columns, LM_MEAN_BLOCK), height = LM_MEAN_BLOCK / width;
    const int64_t size = sum.op == LM_POOL_SUM_BYTES ? 1 : 4;
    float *scales = (float *)scratch;
    const float scale = lm_sum_scale(mean->input_scale, share, mean->finish.to.scale);
    for (int64_t i = 0; i < lm_round_up(width, kernels->lanes); i++)
        scales[i] = scale;
    lm_finish finish = mean->finish;
    finish.scale = finish.bias = scales; /* a bias is loaded, and for integers not used */
    const lm_rows sums = {(char *)(scales + LM_MEAN_BLOCK), 4 * width};
    for (int64_t top = 0; top < rows; top += height)
        for (int64_t left = 0; left < columns; left += width) {
            const int64_t down = lm_min(height, rows - top), across = lm_min(width, columns - left);
            kernels->pool(&sum, sums, (lm_rows){from.data + top * from.stride + left * size, from.stride}, down,
                          across);
            kernels->finish(&finish, (lm_rows){to.data + top * to.stride + left, to.stride}, sums, down, across);
        }
}
