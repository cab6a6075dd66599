// What hstu_preprocess_attention's descriptor and its implementations share.
#ifndef OPS_HSTU_PREPROCESS_H
#define OPS_HSTU_PREPROCESS_H

#include "attention.h"
#include "ops/launch.h"

enum { X = ATTENTION_INPUT_COUNT, UVQK_WEIGHT, UVQK_BIAS, NORM_WEIGHT, NORM_BIAS };
enum {
    NORM_EPS = ATTENTION_OPTION_COUNT,
    NUM_HEADS,
    ATTN_DIM,
    HIDDEN_DIM,
    SILU_VQK,
    RECOMPUTE_UVQK,
    RECOMPUTE_NORMED_X,
};
enum { SILU_U, OUT };

extern const fg_implementation fgi_preprocess_small_padded, fgi_preprocess_small,
    fgi_preprocess_aligned, fgi_preprocess_general;

#endif
