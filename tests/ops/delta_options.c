// The delta rules' options, each held against plain ops around a call that has none.
#include "delta_problem.h"

enum { USED = 150, TOKENS = USED + 9, HEADS = 2 };

// With the gate as it is given, activated by softplus, and bounded.
static const struct {
    bool use_gate, allow_neg_eigval;
    double lower_bound;
} FORMS[] = {{false, true, 0}, {true, false, 0}, {true, true, -1.5}};

typedef struct {
    Problem p;
    fg_delta_options options;
} Call;

enum { LEAVES = 8 };

static fg_tensor *leaf_at(Call *c, int i) {
    fg_delta_gates *gates = &c->options.gates;
    fg_tensor *leaves[LEAVES] = {&c->p.q,    &c->p.k,     &c->p.v,       &c->p.g,
                                 &c->p.beta, &c->p.state, &gates->a_log, &gates->dt_bias};
    return leaves[i];
}

// The same values as new leaves, in the wide type if asked.
static Call renewed(Call c, bool widen) {
    for (int i = 0; i < LEAVES; i++) {
        fg_tensor *x = leaf_at(&c, i);
        if (!fg_is_absent(*x)) *x = fg_require_grad(fg_detach(widen ? wide(*x) : *x));
    }
    return c;
}

static Call drawn_call(fg_context *fg, Problem sizes, int form, bool wide_gates) {
    Call c = {drawn(fg, sizes, 0.1)};
    fg_dtype dtype = fg_config_of(fg).dtype;
    c.options = (fg_delta_options){fg_offsets(fg, sizes.sequences, sizes.offsets),
                                   .scale = 1,
                                   .use_qk_l2norm = true,
                                   .output_final_state = true,
                                   .gates = {FORMS[form].use_gate, .use_beta_sigmoid = true,
                                             .lower_bound = FORMS[form].lower_bound,
                                             .allow_neg_eigval = FORMS[form].allow_neg_eigval},
                                   .state_v_first = true};
    c.p.beta = exact_normal(fg, fg_shape_of(c.p.beta));
    c.p.state = fg_transpose(c.p.state, 2, 3);
    if (FORMS[form].use_gate) {
        fg_shape channels = sizes.kda ? FG_SHAPE(HEADS, sizes.key_dim) : FG_SHAPE(HEADS);
        fg_tensor bias = wide(exact_normal(fg, channels));
        c.p.g = exact_normal(fg, fg_shape_of(c.p.g));
        c.options.gates.a_log = wide(tensor_of(fg, FG_SHAPE(HEADS), (double[]){-0.5, 0.25}));
        c.options.gates.dt_bias = fg_subtract(bias, fg_scalar(bias, 3));
    }
    c.p.g = fg_cast(c.p.g, wide_gates ? fg_wide(dtype) : dtype);
    return renewed(c, false);
}

static fg_delta_outputs fused(Call c) {
    c.options.initial_state = c.p.state;
    return (c.p.kda ? fg_kda : fg_gated_delta_rule)(c.p.q, c.p.k, c.p.v, c.p.g, c.p.beta,
                                                    c.options);
}

static fg_tensor log_decay(Call c) {
    fg_delta_gates gates = c.options.gates;
    if (!gates.use_gate) return c.p.g;
    fg_tensor z = fg_add(c.p.g, gates.dt_bias);
    fg_tensor rate = fg_exp(c.p.kda ? fg_unsqueeze(gates.a_log, 1) : gates.a_log);
    if (gates.lower_bound == 0) return fg_scale(fg_multiply(rate, fg_softplus(z)), -1);
    return fg_scale(fg_sigmoid(fg_multiply(rate, z)), gates.lower_bound);
}

static fg_delta_outputs composed(Call c) {
    c.p.g = log_decay(c);
    c.p.beta = fg_scale(fg_sigmoid(c.p.beta), c.options.gates.allow_neg_eigval ? 2 : 1);
    c.p.state = fg_transpose(c.p.state, 2, 3);
    c.options.gates = (fg_delta_gates){0};
    c.options.state_v_first = false;
    fg_delta_outputs outputs = fused(c);
    outputs.final_state = fg_transpose(outputs.final_state, 2, 3);
    return outputs;
}

// Backward runs twice: once to write the gradients, and once to add to them. The fused call's spare
// rows hold NaN.
static void expect_composition(Call c) {
    static const char *const names[LEAVES] = {"dq",     "dk",      "dv",      "dg",
                                              "d_beta", "d_state", "d_a_log", "d_dt_bias"};
    fg_context *fg = c.p.q.context;
    Call plain = renewed(c, true);
    c.p.g = fg_scale(c.p.g, 1);
    c = renewed(c, false);
    fg_fill(fg_slice(c.p.g, 0, USED, TOKENS - USED), NAN);
    fg_tensor d_o = exact_normal(fg, fg_shape_of(c.p.v));
    fg_tensor d_state = wide(exact_normal(fg, fg_shape_of(c.p.state)));
    for (int pass = 0; pass < 2; pass++) {
        fg_delta_outputs wanted = composed(plain);
        fg_backward_from((fg_tensor[]){wanted.o, wanted.final_state},
                         (fg_tensor[]){wide(d_o), d_state}, 2);
        fg_delta_outputs got = fused(c);
        expect_close("o", got.o, values_of(wanted.o));
        expect_close("final_state", got.final_state, values_of(wanted.final_state));
        fg_backward_from((fg_tensor[]){got.o, got.final_state}, (fg_tensor[]){d_o, d_state}, 2);
        for (int i = 0; i < LEAVES && !fg_is_absent(*leaf_at(&c, i)); i++)
            expect_close(names[i], fg_grad(*leaf_at(&c, i)),
                         values_of(fg_grad(*leaf_at(&plain, i))));
    }
}

// Keys of 12 take the general kernels on a GPU, and those of 136 are two tiles of channels.
static void expect_all_forms(fg_context *fg) {
    static const int64_t keys[] = {12, 40, 128, 136};
    for (int i = 0; i < 24; i++) {
        Problem p = {i % 2, true, 1, HEADS, keys[i / 6], 24, 3, {0, 70, 70, TOKENS}};
        fg_scope scope = fg_scope_open(fg);
        Call c = drawn_call(fg, p, i / 2 % 3, i / 6 % 2 == i / 2 % 2);
        c.options.cu_seqlens = fg_offsets(fg, 3, (int64_t[]){0, 70, 70, USED});
        expect_composition(c);
        fg_scope_close(scope);
    }
}

START_TEST(gates_and_layouts_are_those_of_plain_ops) {
    expect_all_forms(open_backend(_i));
}

START_TEST(so_they_are_at_each_gpu_level) {
    expect_all_forms(open_level(_i, false));
}

START_TEST(decoding_takes_them_too) {
    fg_context *fg = open_backend(_i);
    fg_no_grad(fg);
    for (int i = 0; i < 12; i++) {
        Call c = drawn_call(fg, (Problem){i % 2, true, 1, HEADS, 40, 68, 2, {0, 1, 4}}, i / 2 % 3,
                            i < 6);
        fg_delta_outputs wanted = composed(renewed(c, true)), got = fused(c);
        expect_close("o", got.o, values_of(wanted.o));
        expect_close("final_state", got.final_state, values_of(wanted.final_state));
        fg_decode_options options = {c.p.state,
                                     fg_integers(fg, FG_SHAPE(2), (int64_t[]){0, 1}),
                                     c.options.cu_seqlens,
                                     1,
                                     true,
                                     c.options.gates,
                                     .state_v_first = true};
        ck_assert(same_bits(fg_delta_decode(c.p.q, c.p.k, c.p.v, c.p.g, c.p.beta, options), got.o));
        ck_assert(same_bits(c.p.state, got.final_state));
    }
    ck_assert(fg_kernel_variant(fg, "delta_recurrent") && !fg_kernel_variant(fg, "chunks"));
}

// Sequence n's state after `tokens` of its tokens.
static fg_tensor state_after(Call c, int64_t n, int64_t tokens) {
    for (int i = 0; i < 5; i++)
        *leaf_at(&c, i) = fg_slice(*leaf_at(&c, i), 0, c.p.offsets[n], tokens);
    c.p.state = fg_slice(c.p.state, 0, n, 1);
    c.options.cu_seqlens = fg_offsets(c.p.q.context, 1, (int64_t[]){0, tokens});
    return fused(c).final_state;
}

static void expect_intermediate_states(Call c, int size) {
    Call asking = c;
    asking.options.output_intermediate_states = true;
    asking.options.chunk_size = size;
    fg_delta_outputs got = fused(asking);
    expect_close("o", got.o, values_of(fused(c).o));
    fg_tensor states = fg_squeeze(got.intermediate_states, 0);
    int64_t chunk = 0, room = fg_shape_of(states).size[0];
    for (int64_t n = 0; n < c.p.sequences; n++)
        for (int64_t done = 0; done < c.p.offsets[n + 1] - c.p.offsets[n]; done += size)
            expect_close("a state", fg_slice(states, 0, chunk++, 1),
                         values_of(state_after(c, n, done)));
    ck_assert_int_lt(chunk, room);
    expect_exactly("the rest", fg_slice(states, 0, chunk, room - chunk),
                   test_memory(fg_count(states), sizeof(double)));
}

START_TEST(intermediate_states_are_the_final_states_of_prefixes) {
    fg_context *fg = open_backend(_i);
    fg_no_grad(fg);
    for (int i = 0; i < 8; i++) {
        Problem p = {i % 2, true, 1, HEADS, i < 4 ? 40 : 12, 24, 3, {0, 128, 128, 200}};
        Call c = drawn_call(fg, p, 1, false);
        c.options.state_v_first = i / 2 % 2;
        if (!c.options.state_v_first) c.p.state = fg_transpose(c.p.state, 2, 3);
        expect_intermediate_states(c, i % 3 ? 64 : 32);
    }
}

START_TEST(options_that_do_not_fit_are_refused) {
    static const char *const wrong[][2] = {
        {"a_log", "need use_gate"},
        {"lower_bound=-1", "need use_gate"},
        {"use_gate=true lower_bound=2", "lower_bound is 2"},
        {"allow_neg_eigval=true", "needs use_beta_sigmoid"},
        {"output_intermediate_states=true", "must need none"},
        {"output_intermediate_states=true chunk_size=16", "must be 32 or 64"},
    };
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++)
        expect_op_refuses(CPU_F32, "kda", "...=1x5 H=1 G=1 K=3 V=2", wrong[i][0], wrong[i][1]);
    fg_context *fg = open_backend(CPU_F32);
    Call c = drawn_call(fg, (Problem){true, true, 1, HEADS, 3, 2, 1, {0, 5}}, 0, true);
    c.p.state = fg_transpose(c.p.state, 2, 3);
    fused(c);
    expect_error(fg, "initial_state [N G V K] has shape [1, 2, 3, 2]");
}

void ops_delta_options_tests(Tests *tests) {
    add_on_every_dtype(tests, gates_and_layouts_are_those_of_plain_ops);
    add_on_gpu_levels(tests, so_they_are_at_each_gpu_level);
    add_on_every_dtype(tests, decoding_takes_them_too);
    add_on_every_dtype(tests, intermediate_states_are_the_final_states_of_prefixes);
    add_on_cpu(tests, options_that_do_not_fit_are_refused);
}
