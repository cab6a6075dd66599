// Sizes and chunks, for the delta rule's ops. Their descriptors name the sizes H, K and V, begin
// with q, and call the offsets' size E.
#ifndef OPS_DELTA_SIZES_H
#define OPS_DELTA_SIZES_H

#include "kernels/delta.h"
#include "stages.h"

#define CU_SEQLENS_PORT                                                                            \
    {                                                                                              \
        "cu_seqlens", "E", FG_INDEX, .optional = true, .saved = true,                              \
                                     .rule = "offsets rise from 0, and end within the rows"        \
    }

// Checks the sizes, and fills in all but the chunks' table. A scale of 0 means the default.
bool fg_delta_sizes(fg_node *node, int cu_seqlens, int64_t chunk_size, double scale,
                    DeltaSizes *sizes);

// Makes that table.
void fg_cut_chunks(fg_node *node, Chunking *chunking);

// Working memory for the CPU's threads. Absent on CUDA.
fg_rows fg_delta_space(fg_node *node, const DeltaSizes *sizes);

#endif
