#include "kernels/chunks.h"
#include "real.cuh"

namespace {

// One block. Each thread counts the chunks of a stretch of sequences, and then lists them.
__global__ void chunks_kernel(const __grid_constant__ Chunking c) {
    __shared__ int64_t counts[BLOCK];
    int64_t stretch = divide_up(c.sequences, BLOCK), begin = threadIdx.x * stretch;
    int64_t end = smaller(begin + stretch, c.sequences), count = 0, first = 0;
    for (int64_t n = begin; n < end; n++) count += divide_up(whole_sequence(&c, n).length, c.size);
    counts[threadIdx.x] = count;
    int64_t total = block_sum(count);
    for (int before = 0; before < threadIdx.x; before++) first += counts[before];
    for (int64_t n = begin; n < end; n++) first = list_chunks(&c, n, first);
    for (int64_t spare = total + threadIdx.x; spare < c.capacity; spare += BLOCK)
        c.chunks[spare] = {};
    if (threadIdx.x == 0) close_chunks(&c, total);
}

void chunks(const void *arguments, fg_queue *queue) {
    launch(chunks_kernel, BLOCK, queue, arguments_as<Chunking>(arguments));
}

} // namespace

extern "C" const fg_kernel KERNEL_TABLE(chunks)[] = {{"chunks", chunks}, {}};
