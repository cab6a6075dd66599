#include "plain.h"
#include <stdlib.h>

fg_tensor plain_swiglu(fg_tensor x, fg_swiglu_weights w) {
    fg_tensor gate = fg_silu(fg_linear(x, w.w1, w.b1));
    return fg_linear(fg_multiply(gate, fg_linear(x, w.w2, w.b2)), w.w3, w.b3);
}

// There is no op for it, but the identity times x^T is a linear layer with x for its weight.
static fg_tensor transposed(fg_tensor x) {
    int64_t size = fg_shape_of(x).size[1];
    fg_tensor identity = fg_full(x.context, fg_dtype_of(x), fg_shape2(size, size), 0);
    for (int64_t i = 0; i < size; i++)
        fg_fill(fg_slice(fg_reshape(identity, fg_shape1(-1)), 0, i * (size + 1), 1), 1);
    return fg_linear(identity, x, fg_absent());
}

// q, k, v [N, d] -> [N, d]. A column of ones beside v makes the sum of each token's weights. No op
// divides by it, but l2_norm does once v is so small that it vanishes under the root.
static fg_tensor attend(fg_tensor q, fg_tensor k, fg_tensor v) {
    const double tiny = 0x1p-32, eps = 1e-15;
    fg_shape shape = fg_shape_of(v);
    fg_tensor ones = fg_full(v.context, fg_dtype_of(v), fg_shape2(shape.size[0], 1), 1);
    fg_tensor values = fg_concat((fg_tensor[]){fg_scale(v, tiny), ones}, 2, 1);
    fg_tensor summary = fg_matmul(transposed(fg_relu(k)), values); // [d, d + 1]
    fg_tensor means = fg_l2_norm(fg_matmul(fg_relu(q), summary), eps * eps);
    return fg_scale(fg_slice(means, 1, 0, shape.size[1]), 1 / tiny);
}

// qkv [N, 3C] -> [N, C]. `parts` has room for each head's result.
static fg_tensor attend_by_head(fg_tensor qkv, int heads, fg_tensor *parts) {
    int64_t channels = fg_shape_of(qkv).size[1] / 3, size = channels / heads;
    for (int head = 0; head < heads; head++)
        parts[head] = attend(fg_slice(qkv, 1, head * size, size),
                             fg_slice(qkv, 1, channels + head * size, size),
                             fg_slice(qkv, 1, 2 * channels + head * size, size));
    return fg_concat(parts, heads, 1);
}

fg_tensor plain_lite_mla(fg_tensor x, fg_lite_mla_options o) {
    fg_shape shape = fg_shape_of(x);
    int batch = (int)shape.size[0];
    fg_tensor *sequences = calloc((size_t)batch + (size_t)o.num_heads, sizeof *sequences);
    if (!sequences) {
        fg_fail(x.context, "plain_lite_mla: out of memory");
        return x;
    }
    fg_tensor qkv = fg_linear(x, o.qkv_weight, o.qkv_bias);
    for (int b = 0; b < batch; b++)
        sequences[b] =
            attend_by_head(fg_reshape(fg_slice(qkv, 0, b, 1), fg_shape2(shape.size[1], -1)),
                           o.num_heads, sequences + batch);
    fg_tensor attention = fg_reshape(fg_concat(sequences, batch, 0), shape);
    free(sequences);
    return fg_linear(attention, o.proj_weight, o.proj_bias);
}
