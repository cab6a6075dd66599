// Attention in 16 bits on any GPU, for heads of any size. Hopper has a faster kernel for most calls
// without bias tables.
#include "attend.h"
#include "kernels/pad/pad.h"

// The kernels count their tasks in 32 bits.
bool fgi_attention_is_tiled(const fg_node *node) {
    int64_t rows = fg_size(node, 'T'), sequences = fg_size(node, 'B'), heads = fg_size(node, 'H');
    int64_t attn = fg_size(node, 'A'), hidden = fg_size(node, 'V');
    return fgi_on_tensor_cores(node) && rows && sequences && heads && attn && hidden &&
           (rows + sequences) * heads < INT32_MAX / 4 &&
           larger(attn, hidden) <= (fgi_on_hopper(node) ? HSTU_MAX_HEAD : HSTU_SMALL_HEAD);
}

static bool suits_long(const fg_node *node, const HstuArgs *a) {
    return fgi_on_hopper(node) && !a->pos_bias && !a->time_bias && !a->newest;
}

// One of attention's matrices. If its heads are not TMA-aligned, the kernels get a padded copy.
typedef struct {
    Grouped given, used;
} Heads;

static Heads heads_of(fg_node *node, fg_rows *matrix, int64_t rows, char size) {
    Grouped given = {*matrix, rows, fg_size(node, size)};
    Grouped used = {*matrix, given.rows, round_up(given.width, 8)};
    if (matrix->data &&
        (used.width != given.width || !tma_aligned(*matrix, given.rows, fg_node_dtype(node))))
        *matrix = used.matrix =
            fg_scratch(node, fg_node_dtype(node), used.rows, fg_size(node, 'H') * used.width);
    return (Heads){given, used};
}

static void copy_heads(fg_node *node, Grouped from, Grouped to) {
    ResizeArgs args = {from, to, fg_size(node, 'H')};
    if (from.matrix.data != to.matrix.data) LAUNCH(node, resize, &args);
}

static void pad_input(fg_node *node, fg_rows *matrix, int64_t rows, char size) {
    Heads heads = heads_of(node, matrix, rows, size);
    copy_heads(node, heads.given, heads.used);
}

static void pad_qkv(fg_node *node, HstuArgs *a) {
    pad_input(node, &a->q, hstu_query_rows(a), 'A');
    pad_input(node, &a->k, a->rows, 'A');
    pad_input(node, &a->v, a->rows, 'V');
    a->attn_dim = round_up(a->attn_dim, 8);
    a->hidden_dim = a->out_dim = round_up(a->hidden_dim, 8);
}

void fgi_attend_tiled(fg_node *node, HstuArgs args) {
    pad_qkv(node, &args);
    Heads out = heads_of(node, &args.out, hstu_query_rows(&args), 'V');
    if (suits_long(node, &args))
        LAUNCH(node, hstu_long_forward, &args);
    else
        LAUNCH(node, hstu_tiled_forward, &args);
    copy_heads(node, out.used, out.given);
}

// Each warp adds to a row of the tables' partial sums. Warps may share rows unless the order
// matters.
static void run_tiled_backward(fg_node *node, HstuBackwardArgs *args) {
    enum { SHARED_ROWS = 256 };
    int64_t warps = (args->forward.rows / 16 + args->forward.sequences) * args->forward.heads;
    fgi_allocate_bias_partials(node, args,
                               fgi_is_deterministic(node) ? warps : smaller(warps, SHARED_ROWS));
    LAUNCH(node, hstu_tiled_backward, args);
    fgi_sum_bias_partials(node, args);
}

void fgi_attend_tiled_backward(fg_node *node, HstuBackwardArgs args) {
    pad_qkv(node, &args.forward);
    pad_input(node, &args.d_out, args.forward.rows, 'V');
    Heads dq = heads_of(node, &args.dq, args.forward.rows, 'A');
    Heads dk = heads_of(node, &args.dk, args.forward.rows, 'A');
    Heads dv = heads_of(node, &args.dv, args.forward.rows, 'V');
    if (suits_long(node, &args.forward))
        LAUNCH(node, hstu_long_backward, &args);
    else
        run_tiled_backward(node, &args);
    copy_heads(node, dq.used, dq.given);
    copy_heads(node, dk.used, dk.given);
    copy_heads(node, dv.used, dv.given);
}

static void forward(fg_node *node) {
    fgi_attend_tiled(node, fgi_attention_op_args(node));
}

// Forward may have run in another context, whose kernels take wider heads.
static void backward(fg_node *node) {
    fgi_attend_backward(node, fgi_attention_op_backward_args(node));
}

const fg_implementation fgi_attention_tiled = {"tiled", fgi_attention_is_tiled, forward, backward};
