// The delta rule on CUDA: each stage of kernels/delta.h is a kernel over all the chunks.
#ifndef OPS_DELTA_STAGES_H
#define OPS_DELTA_STAGES_H

#include "delta_sizes.h"

void fg_delta_stages(fg_node *node, const DeltaCall *call);

// Nothing was kept, so this first runs the stages up to the scan again, from `initial_state`.
void fg_delta_stages_backward(fg_node *node, const DeltaCall *call, fg_rows initial_state);

#endif
