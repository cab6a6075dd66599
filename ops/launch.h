// Launching the library's own kernels, and asking which of them a node may use.
#ifndef OPS_LAUNCH_H
#define OPS_LAUNCH_H

#include "kernels/kernel.h"
#include <fusegrad/ops.h>
#include <fusegrad/primitives.h>

// Gives fg_launch the kernel's build for the node's device and dtype, or for another dtype.
// `arguments` must point to the struct that KERNEL has declared for it.
#define LAUNCH(node, name, arguments) LAUNCH_IN(node, fg_node_dtype(node), name, arguments)
#define LAUNCH_IN(node, dtype, name, arguments)                                                    \
    fgi_launch(node, dtype, &fgi_kernel_##name, (const name##_kernel_args *){arguments},           \
               sizeof(name##_kernel_args))

void fgi_launch(fg_node *node, fg_dtype dtype, const Kernel *kernel, const void *arguments,
                size_t size);

static inline bool is_set(const fg_node *node, int flag) {
    return fg_node_option(node, flag) != 0;
}

bool fgi_on_cpu(const fg_node *node);

// Whether the hopper* kernels may run: on that GPU, and in bf16 or f16.
bool fgi_has_hopper(const fg_context *fg, fg_dtype dtype);
bool fgi_on_hopper(const fg_node *node);

// Whether the tiled* kernels may run: on any GPU, in bf16 or f16.
bool fgi_on_tensor_cores(const fg_node *node);

// Whether the context forbids results that depend on the order of atomic additions.
bool fgi_is_deterministic(const fg_node *node);

// How many blocks of rows to sum a weight's gradient over, before those partial sums are added up.
int64_t fgi_row_blocks(int64_t rows);

#endif
