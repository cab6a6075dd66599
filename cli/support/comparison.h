// What `gradcheck`, `op --compare` and `bench` share when they hold results against a reference.
#ifndef CLI_COMPARISON_H
#define CLI_COMPARISON_H

#include "cli.h"

// Rounds a call's f32 or f16 inputs to 8 bits of each one's largest value. A first product of such
// inputs is exact in f32, so a ReLU after it has the reference's slope everywhere; one sign in
// millions would outweigh all rounding.
void coarsen_inputs(const fg_call *call);

// A table, with a line for each tensor and another below each one that failed.
void print_comparison_heading(void);
void print_comparison(const fg_comparison *c);

// The same line as a new object. Numbers that are not finite become null.
json_t *comparison_as_json(const fg_comparison *c);

// For any check: adds `cause` and `message` to the object, which it returns.
json_t *with_diagnosis(json_t *object, const fg_diagnosis *diagnosis);

#endif
