// A training loop written by hand: a small network learns sin(3x).
#include <fusegrad/fusegrad.h>
#include <math.h>
#include <stdio.h>

enum { POINTS = 64, HIDDEN = 32 };

int main(void) {
    float xs[POINTS], ys[POINTS];
    for (int i = 0; i < POINTS; i++) {
        xs[i] = 2 * (float)i / POINTS - 1;
        ys[i] = sinf(3 * xs[i]);
    }

    fg_context *fg = fg_open((fg_config){.device = "auto", .seed = 1});
    fg_tensor x = fg_floats(fg, fg_shape2(POINTS, 1), xs),
              y = fg_floats(fg, fg_shape2(POINTS, 1), ys);
    fg_parameters *set = fg_parameters_new(fg);
    fg_tensor w1 = fg_parameter(set, "w1", fg_shape2(HIDDEN, 1), (fg_init){.normal = 3});
    fg_tensor b1 = fg_parameter(set, "b1", fg_shape1(HIDDEN), (fg_init){.normal = 1});
    fg_tensor w2 = fg_parameter(set, "w2", fg_shape2(1, HIDDEN), (fg_init){.normal = 0.1});
    fg_optimizer *optimizer = fg_adamw(set, (fg_adamw_options){.learning_rate = 0.02});

    double error = NAN;
    for (int step = 0; step < 500; step++) {
        fg_scope scope = fg_scope_open(fg);
        fg_tensor guess = fg_linear(fg_silu(fg_linear(x, w1, b1)), w2, fg_absent());
        fg_tensor loss = fg_squared_error(guess, y);
        fg_backward(loss);
        fg_optimizer_step(optimizer);
        error = fg_item(loss);
        fg_scope_close(scope);
    }

    printf("mean squared error %.5f\n", error);
    if (fg_error(fg)) fprintf(stderr, "%s\n", fg_error(fg));
    fg_close(fg);
    return error < 0.01 ? 0 : 1;
}
