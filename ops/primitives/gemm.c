// GEMMs, and the linear layers that are made of them.
#include "kernels/gemm/gemm.h"
#include "operands.h"

// Past this width of x, a pass over y costs too little beside the GEMM to be worth sparing.
enum { WIDEST_FUSED = 1024 };

static bool check(fg_node *node, const fg_gemm_args *a) {
    return a->c.data && fgi_check_operand(node, "the GEMM's a", a->a.data, a->m, a->k) &&
           fgi_check_operand(node, "the GEMM's b", a->b.data, a->k, a->n);
}

void fg_gemm(fg_node *node, fg_gemm_args args) {
    if (check(node, &args)) LAUNCH(node, gemm, &args);
}

static bool can_fuse(fg_node *node, fg_projection p, fg_gemm_args a) {
    return check(node, &a) && fgi_on_hopper(node) && !p.weight_transposed && p.in <= WIDEST_FUSED &&
           !a.c.add && a.m && a.n && a.k && (a.n | a.k) % 8 == 0 &&
           tma_aligned(a.a, a.m, fg_node_dtype(node)) &&
           tma_aligned(a.b, p.in, fg_node_dtype(node)) &&
           tma_aligned(a.c, a.m, fg_node_dtype(node)) && suits_large_tiles(a.m, a.n, a.k);
}

static fg_gemm_args describe_forward(fg_node *node, fg_projection p, fg_rows residual, fg_rows y) {
    return (fg_gemm_args){.a = p.x,
                          .b = fg_input(node, p.weight),
                          .b_transposed = p.weight_transposed,
                          .bias = p.bias == FG_NO_INPUT ? NULL : fg_input(node, p.bias).data,
                          .residual = residual,
                          .c = y,
                          .m = p.rows,
                          .n = p.out,
                          .k = p.in};
}

void fg_project(fg_node *node, fg_projection p, fg_rows residual, fg_rows y) {
    fg_gemm(node, describe_forward(node, p, residual, y));
}

// The choice does not depend on `silu` being present, so y has the same bits either way.
void fg_project_with_silu(fg_node *node, fg_projection p, fg_rows y, fg_rows silu, int64_t width) {
    GemmSiluArgs args = {describe_forward(node, p, (fg_rows){0}, y), silu, width};
    if (can_fuse(node, p, args.gemm) && width % 8 == 0 && !silu.add &&
        tma_aligned(silu, p.rows, fg_node_dtype(node))) {
        LAUNCH(node, gemm_with_silu, &args);
        return;
    }
    fg_gemm(node, args.gemm);
    fg_map(node, (fg_map_args){FG_MAP_SILU, y, {0}, silu, p.rows, width});
}

// dx = dy weight^T, and d_bias = the sum of dy's rows.
static void to_input_and_bias(fg_node *node, fg_projection p, fg_rows dy, fg_rows dx) {
    fg_gemm_args gemm = {.a = dy,
                         .b = fg_input(node, p.weight),
                         .b_transposed = !p.weight_transposed,
                         .c = dx,
                         .m = p.rows,
                         .n = p.in,
                         .k = p.out};
    fg_rows d_bias = p.bias == FG_NO_INPUT ? (fg_rows){0} : fg_gradient(node, p.bias);
    if (!d_bias.data || !can_fuse(node, p, gemm)) {
        fg_gemm(node, gemm);
        fg_column_sums(node, fg_node_dtype(node), dy, p.rows, p.out, d_bias);
        return;
    }
    int64_t parts = divide_up(p.rows, GEMM_TILE_ROWS);
    fg_rows partials = fg_scratch(node, FG_F32, parts, p.out);
    GemmSumsArgs args = {gemm, partials.data};
    LAUNCH(node, gemm_with_sums, &args);
    fg_column_sums(node, FG_F32, partials, parts, p.out, d_bias);
}

// d_weight = x^T dy or, stored transposed, dy^T x.
void fg_project_backward(fg_node *node, fg_projection p, fg_rows dy, fg_rows dx) {
    bool flip = p.weight_transposed, narrow = fg_takes_narrow_gradient(node, p.weight);
    to_input_and_bias(node, p, dy, dx);
    fg_gemm(node, (fg_gemm_args){.a = flip ? dy : p.x,
                                 .a_transposed = true,
                                 .b = flip ? p.x : dy,
                                 .c = (narrow ? fg_narrow_gradient : fg_gradient)(node, p.weight),
                                 .wide = !narrow,
                                 .m = flip ? p.out : p.in,
                                 .n = flip ? p.in : p.out,
                                 .k = p.rows});
}
