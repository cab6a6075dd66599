// What softmax_loss, shared_softmax and their implementations share.
//
// Forward goes from the logits straight on to the gradients of the summed loss, and keeps those. So
// no logit is computed twice, and all that backward does is scale them by the cotangent.
#ifndef OPS_LOSSES_SOFTMAX_H
#define OPS_LOSSES_SOFTMAX_H

#include "kernels/softmax/softmax.h"
#include "loss.h"

enum { TABLE = TARGETS + 1, BIAS, IDS, POSITIVES };

// unseen_softmax is this variant, and has two inputs of its own in the place of shared_softmax's.
enum { UNSEEN = 1 };
enum { SEEN = IDS, SEEN_POSITIONS = POSITIVES };

extern const fg_implementation fgi_softmax_hopper, fgi_softmax_general;

// Where an input's unscaled gradient is kept, in the wide type. Absent if it needs no gradient.
fg_rows fgi_unscaled_gradient(fg_node *node, int input);

void fgi_softmax_backward(fg_node *node);

#endif
