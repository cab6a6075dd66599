#define _XOPEN_SOURCE 700 // NOLINT(bugprone-reserved-identifier): asks libc for nftw
#include "support.h"
#include <ftw.h>

typedef struct Held {
    struct Held *next;
    fg_context *context;
    bool failure_expected;
    max_align_t memory[];
} Held;

static Held *held;
static char folder[256];

void add_on_cpu(Tests *tests, const TTest *test) {
    if (!tests->gpu) tcase_add_test(tests->cases, test);
}

void add_on_gpu(Tests *tests, const TTest *test) {
    if (tests->gpu) tcase_add_test(tests->cases, test);
}

void add_on_hopper(Tests *tests, const TTest *test) {
    if (tests->hopper) tcase_add_test(tests->cases, test);
}

void add_on_gpu_levels(Tests *tests, const TTest *test) {
    if (tests->gpu) tcase_add_loop_test(tests->cases, test, 0, tests->hopper ? 2 : 1);
}

fg_context *open_level(int hopper, bool deterministic) {
    fg_config config = config_for(CUDA_BF16);
    config.gpu_level = hopper ? "hopper" : "general";
    config.deterministic = deterministic;
    return open_with(config);
}

void add_on_backends(Tests *tests, const TTest *test) {
    int first = tests->gpu ? CUDA_F32 : CPU_F64;
    tcase_add_loop_test(tests->cases, test, first, first + 2);
}

void add_on_every_dtype(Tests *tests, const TTest *test) {
    add_on_backends(tests, test);
    if (tests->gpu) tcase_add_loop_test(tests->cases, test, CUDA_F16, CUDA_F16 + 1);
}

void *test_memory(int64_t count, size_t size) {
    Held *block = calloc(1, sizeof *block + (size_t)count * size);
    if (!block) abort();
    block->next = held;
    held = block;
    return block->memory;
}

fg_config config_for(int backend) {
    static const fg_dtype dtypes[] = {FG_F64, FG_F32, FG_F32, FG_BF16, FG_F16};
    return (fg_config){.device = backend < CUDA_F32 ? "cpu" : "cuda",
                       .dtype = dtypes[backend],
                       .seed = 7,
                       .threads = 3,
                       .debug_memory = true};
}

fg_context *open_with(fg_config config) {
    test_memory(0, 0);
    return held->context = fg_open(config);
}

fg_context *open_backend(int backend) {
    return open_with(config_for(backend));
}

fg_context *open_repeatable(int backend, bool deterministic) {
    fg_config config = config_for(backend);
    config.deterministic = deterministic;
    return open_with(config);
}

void close_early(fg_context *fg) {
    ck_assert_msg(fg_synchronize(fg), "%s", fg_error(fg));
    for (Held *block = held; block; block = block->next)
        if (block->context == fg) block->context = NULL;
    fg_close(fg);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

void end_test(void) {
    char error[1024] = "";
    while (held) {
        Held *block = held;
        held = block->next;
        if (block->context && !block->failure_expected && !fg_synchronize(block->context))
            snprintf(error, sizeof error, "%s", fg_error(block->context));
        fg_close(block->context);
        free(block);
    }
    if (*folder) nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    *folder = '\0';
    ck_assert_msg(!*error, "a context failed: %s", error);
}

void expect_error(fg_context *fg, const char *part) {
    fg_synchronize(fg);
    const char *error = fg_error(fg);
    for (Held *block = held; block; block = block->next)
        block->failure_expected |= block->context == fg;
    ck_assert_msg(error && strstr(error, part), "wanted an error with '%s', got '%s'", part,
                  error ? error : "none");
}

void expect_op_refuses(int backend, const char *op, const char *common, const char *more,
                       const char *message) {
    fg_context *fg = open_backend(backend);
    char words[256];
    snprintf(words, sizeof words, "%s %s", common, more);
    fg_call call = fg_example(fg, fg_find_op(op), words);
    fg_tensor y = fg_apply(fg_find_op(op), &call).at[0];
    if (fg_is_differentiable(fg_find_op(op))) fg_backward(fg_sum(y));
    expect_error(fg, message);
}

double tolerance_of(const fg_context *fg) {
    fg_dtype dtype = fg_config_of(fg).dtype;
    return dtype == FG_F64 ? 1e-11 : dtype == FG_F32 ? 2e-5 : fg_tolerance(dtype);
}

double *values_of(fg_tensor x) {
    double *values = test_memory(fg_count(x), sizeof *values);
    ck_assert_msg(fg_read(x, FG_F64, values), "%s", fg_error(x.context));
    return values;
}

fg_tensor tensor_of(fg_context *fg, fg_shape shape, const double *values) {
    fg_tensor x = fg_full(fg, fg_config_of(fg).dtype, shape, 0);
    fg_write(x, FG_F64, values);
    return x;
}

fg_tensor leaf_of(fg_context *fg, fg_shape shape, const double *values) {
    return fg_require_grad(tensor_of(fg, shape, values));
}

bool holds_floats(fg_tensor x) {
    return !fg_is_absent(x) && fg_is_float(fg_dtype_of(x));
}

bool has_own_backward(const fg_op *op) {
    return fg_is_differentiable(op) && !op->compose;
}

fg_tensor exact_normal(fg_context *fg, fg_shape shape) {
    return fg_cast(fg_cast(fg_normal(fg, shape, 1), FG_BF16), fg_config_of(fg).dtype);
}

fg_tensor moved_to(fg_context *fg, fg_tensor x) {
    if (fg_is_absent(x)) return x;
    if (fg_is_float(fg_dtype_of(x))) return tensor_of(fg, fg_shape_of(x), values_of(x));
    int64_t *values = test_memory(fg_count(x), sizeof *values);
    fg_read(x, FG_I64, values);
    return fg_integers(fg, fg_shape_of(x), values);
}

double relative_error(const double *got, const double *wanted, int64_t count) {
    double wrong = 0, size = 0;
    for (int64_t i = 0; i < count; i++) {
        wrong += (got[i] - wanted[i]) * (got[i] - wanted[i]);
        size += wanted[i] * wanted[i];
    }
    return wrong == 0 ? 0 : sqrt(wrong / size);
}

// A row's error is relative to its own norm, or to the typical row's where that is larger.
static double worst_row_error(const double *got, const double *wanted, int64_t rows,
                              int64_t width) {
    double typical = 0, worst = 0;
    for (int64_t i = 0; i < rows * width; i++) typical += wanted[i] * wanted[i] / (double)rows;
    for (int64_t row = 0; row < rows; row++, got += width, wanted += width) {
        double wrong = 0, size = 0;
        for (int64_t i = 0; i < width; i++) {
            wrong += (got[i] - wanted[i]) * (got[i] - wanted[i]);
            size += wanted[i] * wanted[i];
        }
        if (wrong > 0) worst = fmax(worst, wrong / fmax(size, typical));
    }
    return sqrt(worst);
}

void expect_within(const char *what, fg_tensor got, const double *wanted, double tolerance) {
    const double *values = values_of(got);
    double error = relative_error(values, wanted, fg_count(got));
    ck_assert_msg(error <= tolerance, "%s: relative error %g", what, error);
    fg_shape shape = fg_shape_of(got);
    int64_t width = shape.rank > 1 ? shape.size[shape.rank - 1] : 1;
    error = width ? worst_row_error(values, wanted, fg_count(got) / width, width) : 0;
    ck_assert_msg(error <= 10 * tolerance, "%s: a row is off by %g", what, error);
}

void expect_close(const char *what, fg_tensor got, const double *wanted) {
    expect_within(what, got, wanted, tolerance_of(got.context));
}

void expect_exactly(const char *what, fg_tensor got, const double *wanted) {
    const double *values = values_of(got);
    for (int64_t i = 0, count = fg_count(got); i < count; i++)
        if (values[i] != wanted[i])
            ck_abort_msg("%s[%ld] is %.17g, not %.17g", what, (long)i, values[i], wanted[i]);
}

bool same_bits(fg_tensor a, fg_tensor b) {
    return fg_count(a) == fg_count(b) &&
           memcmp(values_of(a), values_of(b), (size_t)fg_count(a) * sizeof(double)) == 0;
}

void expect_words(const char *text, const char *words) {
    ck_assert_msg(strstr(text, words), "no '%s' in\n%s", words, text);
}

int64_t pick(uint64_t *state, int64_t least, int64_t most) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return least + (int64_t)(*state >> 33) % (most - least + 1);
}

const char *test_path(const char *name) {
    if (!*folder) {
        const char *base = getenv("TMPDIR");
        snprintf(folder, sizeof folder, "%s/fusegrad-XXXXXX", base ? base : "/tmp");
        ck_assert_ptr_nonnull(mkdtemp(folder));
    }
    char *path = test_memory(512, 1);
    snprintf(path, 512, "%s/%s", folder, name);
    return path;
}

const char *write_file(const char *name, const void *bytes, size_t count) {
    const char *path = test_path(name);
    FILE *file = fopen(path, "wb");
    ck_assert(file && fwrite(bytes, 1, count, file) == count && fclose(file) == 0);
    return path;
}
