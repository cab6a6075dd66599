// Which GPU kernels each op launches, on a device that records launches and runs none. So this
// suite needs the kernels to be built, but no GPU.
#include "kernels/delta/tiled.h"
#include "kernels/swiglu/swiglu.h"
#include "runtime/context.h"
#include "tests/support.h"

static char launches[1024];
static fg_dtype recorded_dtype = FG_BF16;

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static void expect_tma_aligned(const char *kernel, const fg_rows *matrices, int count) {
    for (int i = 0; i < count; i++)
        ck_assert_msg(tma_aligned(matrices[i], 0, FG_BF16), "%s: matrix %d is misaligned", kernel,
                      i);
}

static void check_arguments(const char *kernel, const void *arguments) {
    if (starts_with(kernel, "delta_tiled_scan")) {
        const DeltaCall *c = arguments;
        fg_rows matrices[] = {c->given.q,     c->given.k,     c->given.v,    c->o,
                              c->gradients.q, c->gradients.k, c->gradients.v};
        expect_tma_aligned(kernel, matrices, 7);
    } else if (starts_with(kernel, "swiglu_small")) {
        const SwigluSmallArgs *a = arguments;
        expect_tma_aligned(kernel, (fg_rows[]){a->x, a->dy, a->dx, a->weights.w1, a->weights.w3},
                           5);
    }
}

// Leaves out the kernels that all implementations share.
static const char *record(Stream *stream, fg_kernel kernel, const void *arguments, size_t size) {
    (void)stream, (void)size;
    check_arguments(kernel.name, arguments);
    size_t used = strlen(launches);
    if (!strstr("copy chunks scaled_gemm column_sums map norm_forward norm_backward", kernel.name))
        snprintf(launches + used, sizeof launches - used, "%s%s", used ? " " : "", kernel.name);
    return NULL;
}

static fg_context *open_recorder(const char *gpu_level) {
    static Device recorder;
    recorder = fgi_cpu_device;
    recorder.kind = FG_CUDA;
    recorder.submit = record;
    fg_context *fg = open_with((fg_config){.device = "cpu"});
    fg->device = &recorder;
    fg->config.dtype = recorded_dtype;
    fg->config.gpu_level = gpu_level;
    fg->stream.queue.multiprocessors = 132;
    return fg;
}

// A tensor like x in `fg`, `lead` elements past an aligned address.
static fg_tensor placed(fg_context *fg, fg_tensor x, int64_t lead) {
    if (fg_is_absent(x)) return x;
    size_t size = fg_dtype_size(fg_dtype_of(x));
    char *memory = test_memory(fg_count(x) + lead, size);
    return fg_adopt(fg, (fg_block){memory + (size_t)lead * size}, fg_dtype_of(x), fg_shape_of(x), 0,
                    0);
}

typedef struct {
    const char *op, *words;
    const char *hopper, *general; // forward's launches and then backward's, at each gpu_level
} Case;

#define TILED_DELTA                                                                                \
    "delta_tiled_prepare delta_tiled_scan delta_tiled_scan_backward delta_tiled_gradients"
#define DELTA_STAGES "delta_inputs delta_scores delta_solve delta_scan "
#define GENERAL_DELTA                                                                              \
    DELTA_STAGES "delta_output " DELTA_STAGES "delta_output_backward delta_scan kda_bwd_dqkwg "    \
                 "delta_solve_backward delta_scores_backward delta_inputs_backward"

static const Case cases[] = {
    {"gated_delta_rule", "...=1x192 H=2 G=2 K=128 V=128", TILED_DELTA, TILED_DELTA},
    {"kda", "...=2x70 H=1 G=2 K=40 V=192", TILED_DELTA, TILED_DELTA},
    {"kda", "...=2x70 H=1 G=1 K=256 V=64", TILED_DELTA, GENERAL_DELTA},
    {"kda", "...=2x70 H=1 G=1 K=36 V=64", GENERAL_DELTA, GENERAL_DELTA},
    {"swiglu", "...=256 D=128 F=256 O=128 w1 w2 b1 b2", "swiglu_gemm_forward swiglu_gemm_backward",
     "swiglu_forward swiglu_backward"},
    {"swiglu", "...=256 D=128 F=256 O=100 w1 w2 b1 b2", "swiglu_gemm_forward swiglu_backward",
     "swiglu_forward swiglu_backward"},
    {"swiglu", "...=100 D=64 F=256 G=512 O=64 w12", "swiglu_small_forward swiglu_small_backward",
     "swiglu_forward swiglu_backward"},
    {"lite_mla", "...=2x100 C=64 W=192 num_heads=2",
     "lite_mla_hopper_forward lite_mla_hopper_backward",
     "lite_mla_tiled_forward lite_mla_tiled_backward"},
    {"hstu_output", "T=9 H=2 V=8 U=16 D=16", "hstu_small_output hstu_small_output_backward", ""},
};

// As another framework would: the saved tensors come back elsewhere, perhaps in another context.
static const char *launches_of(const Case *c, const char *levels[2], const int leads[2]) {
    fg_context *fg = open_recorder(levels[0]), *other = open_recorder(levels[1]);
    const fg_op *op = fg_find_op(c->op);
    fg_call call = fg_example(fg, op, c->words);
    for (fg_tensor *x = call.inputs; x < call.inputs + FG_MAX_INPUTS; x++)
        if (holds_floats(*x)) *x = fg_require_grad(placed(fg, *x, leads[0]));
    launches[0] = '\0';
    fg_outputs cotangents = fg_apply(op, &call);
    fg_saved saved;
    fg_memo *memo = fg_suspend(fg, &saved);
    for (int i = 0; i < FG_MAX_SAVED; i++) saved.at[i] = placed(other, saved.at[i], leads[1]);
    for (int i = 0; i < FG_MAX_OUTPUTS; i++)
        cotangents.at[i] = placed(other, cotangents.at[i], leads[1]);
    fg_resume(other, memo, &saved, &cotangents);
    fg_memo_free(memo);
    close_early(fg);
    close_early(other);
    return launches;
}

START_TEST(backward_takes_forwards_kernels_wherever_the_tensors_lie) {
    for (const Case *c = cases; c < cases + sizeof cases / sizeof *cases; c++)
        for (int i = 0; i < 16; i++) {
            const char *levels[] = {i & 1 ? "hopper" : "general", i & 2 ? "hopper" : "general"};
            int leads[] = {i & 4 ? 1 : 0, i & 8 ? 3 : 0};
            ck_assert_str_eq(launches_of(c, levels, leads), i & 1 ? c->hopper : c->general);
        }
}

START_TEST(f16_takes_the_same_kernels) {
    recorded_dtype = FG_F16;
    for (const Case *c = cases; c < cases + sizeof cases / sizeof *cases; c++) {
        const char *hopper[] = {"hopper", "hopper"}, *general[] = {"general", "general"};
        ck_assert_str_eq(launches_of(c, hopper, (int[]){0, 0}), c->hopper);
        ck_assert_str_eq(launches_of(c, general, (int[]){0, 0}), c->general);
    }
    recorded_dtype = FG_BF16;
}

void ops_launches_tests(Tests *tests) {
    add_on_cpu(tests, f16_takes_the_same_kernels);
    add_on_cpu(tests, backward_takes_forwards_kernels_wherever_the_tensors_lie);
}
