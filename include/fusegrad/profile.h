// Where a program's time and memory go, op by op.
#ifndef FUSEGRAD_PROFILE_H
#define FUSEGRAD_PROFILE_H

#include <fusegrad/context.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    int64_t calls;
    double seconds; // over all calls
    size_t bytes;   // the most that one call allocated: results, what it keeps, and scratch space
} fg_pass_profile;

typedef struct {
    const char *op;
    fg_pass_profile forward, backward;
    fg_pass_profile inference; // forward under fg_inference, which is not counted above
} fg_op_profile;

// Starts a new profile, or stops adding to it. While it runs, the host waits for the device before
// and after each op. Ops that are captured in a graph, and replays, are not counted.
void fg_profile_start(fg_context *fg);
void fg_profile_stop(fg_context *fg);

// The ops that have run, in order of their first call. `op` is NULL after the last.
fg_op_profile fg_profile_at(const fg_context *fg, int index);

#ifdef __cplusplus
}
#endif
#endif
