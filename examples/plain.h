// SwiGLU and LiteMLA from plain ops, as one would write them without the fused ones.
#ifndef EXAMPLES_PLAIN_H
#define EXAMPLES_PLAIN_H

#include <fusegrad/fusegrad.h>

// As fg_swiglu, with w1, w2 and w3.
fg_tensor plain_swiglu(fg_tensor x, fg_swiglu_weights weights);

// As fg_lite_mla on x [B, N, C], with the default eps and not causal. Linear in N too.
fg_tensor plain_lite_mla(fg_tensor x, fg_lite_mla_options options);

#endif
