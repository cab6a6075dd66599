#include "kernels/matmul.h"
#include "real.cuh"
#include <cublas_v2.h>

namespace {

constexpr cudaDataType REAL = sizeof(real) == 2 ? CUDA_R_16BF : CUDA_R_32F;

// c (+)= bias + residual, for cuBLAS to add the product to.
__global__ void start_kernel(MatmulArgs a) {
    for_each_element(a.m, a.n, [&](int64_t row, int64_t column) {
        float value = entry_or(a.bias, column, 0);
        if (a.residual.data) value += get(a.residual, row, column);
        if (a.wide)
            put<float>(a.c, row, column, value);
        else
            put(a.c, row, column, value);
    });
}

cublasOperation_t operation(bool transposed) {
    return transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

// cuBLAS is column-major, so it sees every matrix transposed, and is asked for c^T = b^T a^T.
void matmul(const void *arguments, fg_queue *queue) {
    const auto &a = arguments_as<MatmulArgs>(arguments);
    bool started = a.bias || a.residual.data || a.k == 0;
    if (started) launch(start_kernel, divide_up(a.m * a.n, 4), queue, a);
    if (a.m == 0 || a.n == 0 || a.k == 0) return;
    float one = 1, kept = started || a.c.add;
    cublasStatus_t status =
        cublasGemmEx_64(static_cast<cublasHandle_t>(queue->blas), operation(a.b_transposed),
                        operation(a.a_transposed), a.n, a.m, a.k, &one, a.b.data, REAL, a.b.stride,
                        a.a.data, REAL, a.a.stride, &kept, a.c.data, a.wide ? CUDA_R_32F : REAL,
                        a.c.stride, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
    queue->variant = "cuBLAS";
    if (status != CUBLAS_STATUS_SUCCESS) queue->error = cublasGetStatusString(status);
}

} // namespace

extern "C" const fg_kernel KERNEL_TABLE(matmul)[] = {{"matmul", matmul}, {}};
