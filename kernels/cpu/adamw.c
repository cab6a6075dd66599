#include "kernels/adamw.h"
#include "real.h"
#include <tgmath.h>

static void adamw(const void *arguments, fg_queue *queue) {
    const AdamwArgs *a = arguments;
    if (queue->fault->raised) return;
    double step = ++a->clock[CLOCK_STEP], rate = a->clock[CLOCK_LEARNING_RATE];
    double norm = a->squared_norm ? sqrt(*(const real *)a->squared_norm) : 0;
    real clip = (real)clip_factor(norm, a->max_norm), eps = (real)a->eps;
    real fresh1 = (real)(1 - a->beta1), fresh2 = (real)(1 - a->beta2);
    real step_size = (real)(rate / (1 - pow(a->beta1, step)));
    real unbias = (real)(1 / (1 - pow(a->beta2, step)));
    real *weights = a->weights, *gradients = a->gradients, *means = a->means, *squares = a->squares;
#pragma omp parallel for schedule(static) num_threads(team_for(queue, a->count))
    for (int64_t block = 0; block < a->count / a->decay_block; block++) {
        real kept = (real)(1 - rate * a->weight_decay * ((const real *)a->decays)[block]);
#pragma omp simd
        for (int64_t i = block * a->decay_block; i < (block + 1) * a->decay_block; i++) {
            real gradient = clip * gradients[i];
            means[i] += fresh1 * (gradient - means[i]);
            squares[i] += fresh2 * (gradient * gradient - squares[i]);
            weights[i] =
                kept * weights[i] - step_size * means[i] / (sqrt(squares[i] * unbias) + eps);
            gradients[i] = 0;
        }
    }
}

const fg_kernel KERNEL_TABLE(adamw)[] = {{"adamw", adamw}, {0}};
