// From the g and beta that a delta rule is given to those that it uses, and back.
#ifndef OPS_DELTA_REFERENCE_GATES_H
#define OPS_DELTA_REFERENCE_GATES_H

#include "ops/reference/reference.h"

void fgi_reference_gates(fg_node *node, Matrix g, Matrix beta);
void fgi_reference_gates_backward(fg_node *node, Matrix d_g, Matrix d_beta);

#endif
