// The op of own_op.c, with CUDA kernels on the runtime's stream. The CPU runs the same source in
// f64, where finite differences can check it; the GPU's f32 is then held against that.
//
//   own_op_cuda [DEVICE]    exits with 77 if the device, by default cuda, is not there
#include <cmath>
#include <cstdio>
#include <fusegrad/fusegrad.h>

namespace {

enum { X, A };
enum { POINTS = 64, HIDDEN = 16, THREADS = 128, SKIPPED = 77 };

struct Snake {
    fg_rows x, a, y, dy, dx, da;
    int64_t rows, width;
    bool backward;
};

template <class T>
__host__ __device__ T &at(fg_rows matrix, int64_t row, int64_t column) {
    return static_cast<T *>(matrix.data)[row * matrix.stride + column];
}

template <class T>
__host__ __device__ void put(fg_rows gradient, int64_t row, int64_t column, T value) {
    if (!gradient.data) return; // nobody needs it
    T &place = at<T>(gradient, row, column);
    place = gradient.add ? place + value : value;
}

// One thread has a whole channel, so that the sum for a's gradient needs no atomics.
template <class T>
__host__ __device__ void run_channel(const Snake &s, int64_t c) {
    T a = at<T>(s.a, 0, c), da = 0;
    for (int64_t r = 0; r < s.rows; r++) {
        T x = at<T>(s.x, r, c), sine = std::sin(a * x), bump = sine * sine / a;
        if (s.backward) {
            T dy = at<T>(s.dy, r, c), wave = std::sin(2 * a * x);
            put<T>(s.dx, r, c, dy * (1 + wave));
            da += dy * (x * wave - bump) / a;
        } else {
            at<T>(s.y, r, c) = x + bump;
        }
    }
    if (s.backward) put<T>(s.da, 0, c, da);
}

__global__ void snake_kernel(Snake s) {
    int64_t c = static_cast<int64_t>(blockIdx.x) * THREADS + threadIdx.x;
    if (c < s.width) run_channel<float>(s, c);
}

void run_on_gpu(const void *arguments, fg_queue *queue) {
    const Snake &s = *static_cast<const Snake *>(arguments);
    auto blocks = static_cast<unsigned>((s.width + THREADS - 1) / THREADS);
    if (blocks == 0) return;
    snake_kernel<<<blocks, THREADS, 0, static_cast<cudaStream_t>(queue->stream)>>>(s);
    if (cudaError_t status = cudaGetLastError()) queue->error = cudaGetErrorString(status);
}

template <class T>
void run_on_cpu(const void *arguments, fg_queue *) {
    const Snake &s = *static_cast<const Snake *>(arguments);
    for (int64_t c = 0; c < s.width; c++) run_channel<T>(s, c);
}

void launch(fg_node *node, Snake s) {
    fg_context *fg = fg_node_context(node);
    bool gpu = fg_device_of(fg) == FG_CUDA, f32 = fg_node_dtype(node) == FG_F32;
    if (!f32 && (gpu || fg_node_dtype(node) != FG_F64))
        fg_node_fail(node, "its kernels are for f32, and on the CPU for f64");
    s.x = fg_input(node, X);
    s.a = fg_input(node, A);
    s.rows = fg_input_rows(node, X);
    s.width = fg_size(node, 'C');
    fg_kernel kernel = {.name = "snake", .run = run_on_gpu};
    if (!gpu) kernel.run = f32 ? run_on_cpu<float> : run_on_cpu<double>;
    fg_launch(fg, kernel, &s, sizeof s);
}

void forward(fg_node *node) {
    launch(node, {.y = fg_output(node, 0)});
}

void backward(fg_node *node) {
    launch(node, {.dy = fg_cotangent(node, 0),
                  .dx = fg_gradient(node, X),
                  .da = fg_gradient(node, A),
                  .backward = true});
}

const fg_op snake = {
    .name = "snake",
    .inputs = {{.name = "x", .shape = "... C", .saved = true},
               {.name = "a", .shape = "C", .role = FG_WEIGHT, .saved = true}},
    .outputs = {{.name = "y", .shape = "... C"}},
    .forward = forward,
    .backward = backward,
};

void check(fg_context *fg) {
    fg_context *exact = fg_open({.dtype = FG_F64});
    fg_call call = fg_example(exact, &snake, "...=2x5 C=3 a=0.5:2");
    fg_op_check slopes = fg_gradcheck_op(&snake, &call, {});
    if (!slopes.passed)
        fg_fail(fg, "%s", fg_error(exact) ? fg_error(exact) : slopes.diagnosis.text);
    fg_close(exact);

    call = fg_example(fg, &snake, "...=3x70 C=300 a=0.5:2"); // more than one block
    fg_op_comparison result = fg_compare_op(&snake, &call, {});
    if (!result.passed) fg_fail(fg, "%s", result.diagnosis.text);
}

void train(fg_context *fg) {
    fg_tensor x = fg_normal(fg, fg_shape2(POINTS, 1), 1), target = fg_multiply(x, x);
    fg_parameters *set = fg_parameters_new(fg);
    fg_tensor w1 = fg_parameter(set, "w1", fg_shape2(HIDDEN, 1), {.normal = 0.5});
    fg_tensor a = fg_parameter(set, "a", fg_shape1(HIDDEN), {.constant = 1});
    fg_tensor w2 = fg_parameter(set, "w2", fg_shape2(1, HIDDEN), {.normal = 0.1});
    fg_optimizer *optimizer = fg_adamw(set, {.learning_rate = 0.01});
    for (int step = 0; step <= 400 && !fg_error(fg); step++) {
        fg_scope scope = fg_scope_open(fg);
        fg_call call = {.inputs = {fg_linear(x, w1, fg_absent()), a}};
        fg_tensor guess = fg_linear(fg_apply(&snake, &call).at[0], w2, fg_absent());
        fg_tensor loss = fg_squared_error(guess, target);
        if (step % 100 == 0) printf("step %d: loss %.5f\n", step, fg_item(loss));
        fg_backward(loss);
        fg_optimizer_step(optimizer);
        fg_scope_close(scope);
    }
}

} // namespace

int main(int argc, char **argv) {
    fg_context *fg = fg_open({.device = argc > 1 ? argv[1] : "cuda", .seed = 1});
    int status = fg_error(fg) ? SKIPPED : 0;
    check(fg);
    train(fg);
    if (!fg_synchronize(fg) && status == 0) status = 1;
    if (status) fprintf(stderr, "%s%s\n", status == SKIPPED ? "SKIPPED: " : "", fg_error(fg));
    fg_close(fg);
    return status;
}
