// A user's program in C++, with a stb_ds of its own. It prints the gradient of x * x + x at 3.
#include <cstdio>
#include <fusegrad/fusegrad.h>
#define STB_DS_IMPLEMENTATION
#include <stb/stb_ds.h>

#ifdef _OPENMP
#error "fusegrad's -fopenmp has reached its user"
#endif

// The unused parameter fails the build if fusegrad's warning options reach it.
static fg_tensor polynomial(fg_tensor x, int unused) {
    return fg_add(fg_multiply(x, x), x);
}

int main() {
    fg_context *fg = fg_open(fg_config{});
    fg_tensor x = fg_require_grad(fg_full(fg, FG_F32, fg_shape1(1), 3));
    fg_backward(polynomial(x, 0));
    double *gradients = nullptr;
    arrput(gradients, fg_item(fg_grad(x)));
    std::printf("%g\n", gradients[0]);
    arrfree(gradients);
    fg_close(fg);
}
