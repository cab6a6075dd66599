#include "kernels/adamw.h"
#include "real.cuh"

namespace {

// What every element's update shares.
struct Step {
    bool skip;
    float clip, fresh1, fresh2, size, unbias, eps, decay;
};

__global__ void tick_kernel(AdamwArgs a, const fg_fault *fault, Step *step) {
    step->skip = fault->raised;
    if (step->skip) return;
    double count = ++a.clock[CLOCK_STEP], rate = a.clock[CLOCK_LEARNING_RATE];
    step->clip = clip_factor(a.squared_norm ? sqrtf(*floats(a.squared_norm)) : 0, a.max_norm);
    step->fresh1 = 1 - a.beta1;
    step->fresh2 = 1 - a.beta2;
    step->size = rate / (1 - pow(a.beta1, count));
    step->unbias = 1 / (1 - pow(a.beta2, count));
    step->eps = a.eps;
    step->decay = rate * a.weight_decay;
}

__global__ void update_kernel(AdamwArgs a, const Step *shared) {
    Step step = *shared;
    if (step.skip) return;
    float *weights = floats(a.weights), *gradients = floats(a.gradients);
    float *means = floats(a.means), *squares = floats(a.squares);
    for (int64_t i = grid_thread(); i < a.count; i += grid_threads()) {
        float gradient = step.clip * gradients[i];
        float mean = means[i] + step.fresh1 * (gradient - means[i]);
        float square = squares[i] + step.fresh2 * (gradient * gradient - squares[i]);
        float weight = weights[i] * (1 - step.decay * floats(a.decays)[i / a.decay_block]) -
                       step.size * mean / (sqrtf(square * step.unbias) + step.eps);
        means[i] = mean;
        squares[i] = square;
        weights[i] = weight;
        gradients[i] = 0;
        if (a.rounded) static_cast<real *>(a.rounded)[i] = real(weight);
    }
}

void adamw(const void *arguments, fg_queue *queue) {
    const auto &a = arguments_as<AdamwArgs>(arguments);
    auto *step = static_cast<Step *>(queue->workspace);
    tick_kernel<<<1, 1, 0, stream_of(queue)>>>(a, queue->fault, step);
    launch(update_kernel, a.count, queue, a, step);
}

} // namespace

extern "C" const fg_kernel KERNEL_TABLE(adamw)[] = {{"adamw", adamw}, {}};
