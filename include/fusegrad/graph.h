// Capture work once and replay it: as a CUDA graph, or on the CPU as a list of kernel calls.
#ifndef FUSEGRAD_GRAPH_H
#define FUSEGRAD_GRAPH_H

#include <fusegrad/context.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct fg_graph fg_graph;

// Calls work(user) in a scope of its own, recording its kernels without running them. The graph
// lasts until fg_close, and keeps alive every outside tensor that it touches. NULL on failure.
//
// Shapes and options are fixed by the capture; the contents of tensors are not. So pass inputs by
// writing to tensors made beforehand, and results by fg_copy into others. `work` may not read or
// write host data, or go backward through an op that ran before the capture.
fg_graph *fg_capture(fg_context *fg, void (*work)(void *user), void *user);

// Has the effect that calling `work` now would have, fresh random numbers included.
bool fg_replay(fg_graph *graph);

// Replays and waits. Returns the milliseconds that the device took over the graph; NaN on failure.
double fg_timed_replay(fg_graph *graph);

#ifdef __cplusplus
}
#endif
#endif
