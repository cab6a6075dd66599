// The delta rule on Hopper's kernels, which kernels/delta_hopper.h describes.
#ifndef OPS_DELTA_HOPPER_H
#define OPS_DELTA_HOPPER_H

#include "delta_sizes.h"

// Whether they take this call. What passes in backward passed in forward too.
bool fg_delta_suits_hopper(const fg_node *node, const DeltaCall *call);

void fg_delta_on_hopper(fg_node *node, const DeltaCall *call);
void fg_delta_on_hopper_backward(fg_node *node, const DeltaCall *call);

#endif
