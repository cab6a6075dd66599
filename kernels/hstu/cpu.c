// HSTU attention, one head of one sequence to a thread. Its rows are packed once; then each tile of
// scores is formed, used and forgotten.
#include "hstu.h"
#include "kernels/common/cpu/activation.h"
#include "kernels/common/cpu/tile.h"
#include <stdlib.h>

// Few queries to a tile waste little at a mask's edge. But a long sequence's keys leave the cache,
// and are read once for each tile of queries, so there it takes more.
enum { FEW_QUERIES = 4 * TILE_ROWS, MOST_QUERIES = 16 * TILE_ROWS, LONG_SEQUENCE = 512 };
enum { KEYS = 128, SCORE_STRIDE = KEYS + 16 };

typedef struct {
    const HstuArgs *args;
    int64_t start, query_start, head;
    HstuMask mask;
    real *free_space;
} Head;

typedef struct {
    int query, queries, key, keys;
} Tile;

// This head's [length, width] part of q, k, v or d_out, where it lies.
static Factor rows_of(const Head *head, fg_rows all, int64_t width) {
    return (Factor){row_of(all, head->start) + head->head * width, all.stride, 1};
}

static Panel packed(Head *head, fg_rows all, int64_t width) {
    Panel panel = take_panel(&head->free_space, head->mask.length, round_up(width, LANES));
    pack(panel, rows_of(head, all, width), head->mask.length, width);
    return panel;
}

// [width, length], with a stride that is an odd number of cache lines, or twice one.
static Panel packed_transposed(Head *head, fg_rows all, int64_t width) {
    Panel panel = take_panel(&head->free_space, width, round_up(head->mask.length, 32) + 16);
    pack(panel, transposed(rows_of(head, all, width)), width, head->mask.length);
    return panel;
}

static Panel zeroed(Head *head, int64_t width) {
    return take_zeros(&head->free_space, head->mask.length, width);
}

// `from` starts at the first query. In backward, that is the first key too.
static void store(const Head *head, fg_rows to, double factor, Panel from, int64_t width) {
    int first = hstu_first_query(head->args, head->mask);
    for (int token = first; to.data && token < head->mask.length; token++)
        put_scaled(row_of(to, head->query_start + token) + head->head * width, (real)factor,
                   line(from, token - first), width, to.add);
}

// Moves to the next tile that matters, trimmed to the keys that do. False after the last one.
static bool next_tile(HstuMask mask, Tile *tile) {
    int key = tile->key + tile->keys;
    int queries = mask.length < LONG_SEQUENCE ? FEW_QUERIES : MOST_QUERIES;
    for (; tile->query < mask.length; tile->query += queries, key = 0) {
        tile->queries = (int)smaller(queries, mask.length - tile->query);
        while (key < mask.length &&
               !hstu_tile_matters(mask, tile->query, tile->queries, key, LANES))
            key += LANES;
        int end = key;
        while (end < key + KEYS && hstu_tile_matters(mask, tile->query, tile->queries, end, LANES))
            end += LANES;
        if (end == key) continue;
        tile->key = key;
        tile->keys = (int)smaller(end, mask.length) - key;
        return true;
    }
    return false;
}

// Neighbouring keys are mostly in the same bucket, so the search starts from the last one's.
static void find_buckets(const Head *head, int query, Tile tile, uint8_t *buckets) {
    const HstuArgs *a = head->args;
    const int64_t *k_time = a->k_time + head->start + tile.key;
    int64_t q_time = a->q_time[head->start + query];
    int bucket = 0;
    for (int j = 0; j < tile.keys; j++) {
        uint64_t gap = time_gap(q_time, k_time[j]);
        while (bucket + 1 < a->buckets && gap >= a->bucket_starts[bucket + 1]) bucket++;
        while (gap < a->bucket_starts[bucket]) bucket--;
        buckets[j] = (uint8_t)bucket;
    }
}

// Turns a row of q . k into s (4.1). With a time bias, also gives each key's bucket.
static void finish_scores(const Head *head, int query, Tile tile, real *scores, uint8_t *buckets) {
    const HstuArgs *a = head->args;
    const real *pos_bias = a->pos_bias, *time_bias = a->time_bias;
    real alpha = (real)a->alpha;
    for (int j = 0; j < round_up(tile.keys, LANES); j += LANES) *(vector *)(scores + j) *= alpha;
    if (pos_bias) put_row(scores, pos_bias + pos_index(a, query, tile.key), tile.keys, true);
    if (!time_bias) return;
    find_buckets(head, query, tile, buckets);
    for (int j = 0; j < tile.keys; j++) scores[j] += time_bias[buckets[j]];
}

// Sends the unseen keys' s to where the sigmoid is exactly 0, and with it p and ds. The general
// rule takes as long as the SiLU that it masks.
static void hide_unseen(HstuMask mask, int query, Tile tile, real *scores) {
    const real hidden = -1024;
    if (hstu_is_triangle(mask, 0, mask.length)) {
        for (int j = (int)larger(query + 1 - tile.key, 0); j < tile.keys; j++) scores[j] = hidden;
    } else if (!hstu_tile_is_open(mask, query, 1, tile.key, tile.keys)) {
#pragma omp simd
        for (int j = 0; j < round_up(tile.keys, LANES); j++)
            scores[j] = hstu_sees(mask, query, tile.key + j) ? scores[j] : hidden;
    }
}

// s becomes N p (4.2).
static void weigh_row(Tile tile, real *scores) {
#pragma omp simd
    for (int64_t j = 0; j < round_up(tile.keys, LANES); j++) scores[j] *= sigmoid(scores[j]);
}

static void forward_head(Head head, Panel scores) {
    const HstuArgs *a = head.args;
    int first = hstu_first_query(a, head.mask);
    Factor q = {row_of(a->q, head.query_start + first) + head.head * a->attn_dim, a->q.stride, 1};
    Panel k_across = packed_transposed(&head, a->k, a->attn_dim);
    Panel v = packed(&head, a->v, a->hidden_dim);
    Panel out = take_zeros(&head.free_space, head.mask.length - first, a->hidden_dim);
    uint8_t buckets[KEYS];
    for (Tile t = {first}; next_tile(head.mask, &t);) {
        multiply(scores, factor_from(q, t.query - first, 0), panel_from(k_across, 0, t.key),
                 t.queries, t.keys, a->attn_dim, false);
        for (int i = 0; i < t.queries; i++) {
            finish_scores(&head, t.query + i, t, line(scores, i), buckets);
            hide_unseen(head.mask, t.query + i, t, line(scores, i));
        }
        for (int i = 0; i < t.queries; i++) weigh_row(t, line(scores, i));
        multiply(panel_from(out, t.query - first, 0), as_is(scores), panel_from(v, t.key, 0),
                 t.queries, a->hidden_dim, t.keys, true);
    }
    store(&head, a->out, 1.0 / a->max_seq_len, out, a->hidden_dim);
}

// s becomes N p, and d_out . v becomes ds (4.4).
static void differentiate_row(const HstuArgs *a, Tile tile, real *scores, real *ds) {
    real inv_length = 1 / (real)a->max_seq_len;
#pragma omp simd
    for (int64_t j = 0; j < round_up(tile.keys, LANES); j++) {
        real s = scores[j], gate = sigmoid(s);
        scores[j] = s * gate;
        ds[j] *= silu_derivative(s, gate) * inv_length;
    }
}

// A row's part of (4.6). A run of keys in one bucket is summed first: added one by one, a long
// sequence's terms would each be rounded against the whole bucket's sum.
static void add_bias_gradients(const HstuArgs *a, int query, Tile tile, const real *ds,
                               const uint8_t *buckets, real *partial) {
    if (a->pos_bias) put_row(partial + pos_index(a, query, tile.key), ds, tile.keys, true);
    real *d_time = partial + hstu_pos_entries(a);
    for (int first = 0, end = 0; a->time_bias && first < tile.keys; first = end) {
        while (end < tile.keys && buckets[end] == buckets[first]) end++;
        d_time[buckets[first]] += sum_row(ds + first, end - first);
    }
}

static void backward_head(const HstuBackwardArgs *b, Head head, Panel scores, real *partial) {
    const HstuArgs *a = head.args;
    int64_t attn = a->attn_dim, hidden = a->hidden_dim;
    Panel q = packed(&head, a->q, attn), k = packed(&head, a->k, attn);
    Panel k_across = packed_transposed(&head, a->k, attn);
    Panel v_across = packed_transposed(&head, a->v, hidden),
          d_out = packed(&head, b->d_out, hidden);
    Panel dq = zeroed(&head, attn), dk = zeroed(&head, attn), dv = zeroed(&head, hidden);
    Panel d_scores = panel_from(scores, MOST_QUERIES, 0);
    uint8_t buckets[KEYS];
    for (Tile t = {0}; next_tile(head.mask, &t);) {
        Panel q_tile = panel_from(q, t.query, 0), d_out_tile = panel_from(d_out, t.query, 0);
        multiply(scores, as_is(q_tile), panel_from(k_across, 0, t.key), t.queries, t.keys, attn,
                 false);
        multiply(d_scores, as_is(d_out_tile), panel_from(v_across, 0, t.key), t.queries, t.keys,
                 hidden, false);
        for (int i = 0; i < t.queries; i++) {
            real *s = line(scores, i), *ds = line(d_scores, i);
            finish_scores(&head, t.query + i, t, s, buckets);
            hide_unseen(head.mask, t.query + i, t, s);
            differentiate_row(a, t, s, ds);
            if (partial) add_bias_gradients(a, t.query + i, t, ds, buckets, partial);
        }
        Factor p_across = across(scores), ds = as_is(d_scores);
        if (b->dv.data)
            multiply(panel_from(dv, t.key, 0), p_across, d_out_tile, t.keys, hidden, t.queries,
                     true);
        if (b->dk.data)
            multiply(panel_from(dk, t.key, 0), transposed(ds), q_tile, t.keys, attn, t.queries,
                     true);
        if (b->dq.data)
            multiply(panel_from(dq, t.query, 0), ds, panel_from(k, t.key, 0), t.queries, attn,
                     t.keys, true);
    }
    store(&head, b->dq, a->alpha, dq, attn);
    store(&head, b->dk, a->alpha, dk, attn);
    store(&head, b->dv, 1.0 / a->max_seq_len, dv, hidden);
}

static int descending(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a < b) - (a > b);
}

// Each entry of the order is a sequence's length, above 32 bits of its number.
static void sort_by_length(const HstuArgs *a) {
    if (!a->cpu_order) return;
    for (int64_t n = 0; n < a->sequences; n++)
        a->cpu_order[n] = ((int64_t)hstu_sequence(a, n).mask.length << 32) + n;
    qsort(a->cpu_order, (size_t)a->sequences, sizeof *a->cpu_order, descending);
}

static Head head_at(const HstuArgs *a, int64_t task) {
    int64_t n = a->cpu_order ? a->cpu_order[task / a->heads] & UINT32_MAX : task / a->heads;
    HstuSequence sequence = hstu_sequence(a, n);
    char *space = (char *)a->cpu_space + omp_get_thread_num() * hstu_cpu_bytes(a);
    return (Head){a,
                  sequence.start,
                  hstu_query_start(a, n, sequence),
                  task % a->heads,
                  sequence.mask,
                  (real *)space};
}

static int team_of(const HstuArgs *a, const fg_queue *queue) {
    return team_for(queue, a->rows * a->heads * (a->attn_dim + a->hidden_dim));
}

static void hstu_forward(const HstuArgs *a, fg_queue *queue) {
    sort_by_length(a);
#pragma omp parallel for schedule(dynamic) num_threads(team_of(a, queue))
    for (int64_t task = 0; task < a->sequences * a->heads; task++) {
        Head head = head_at(a, task);
        if (head.mask.length) forward_head(head, (Panel){thread_workspace(queue), SCORE_STRIDE});
    }
    zero_rows(a->out, hstu_used_rows(a), a->rows, a->heads * a->hidden_dim);
}

static void hstu_backward(const HstuBackwardArgs *b, fg_queue *queue) {
    const HstuArgs *a = &b->forward;
    int64_t tasks = a->sequences * a->heads, workers = b->partials ? b->parts : tasks;
    sort_by_length(a);
#pragma omp parallel for schedule(dynamic) num_threads(team_of(a, queue))
    for (int64_t worker = 0; worker < workers; worker++) {
        Panel scores = {thread_workspace(queue), SCORE_STRIDE};
        real *partial = b->partials ? (real *)b->partials + worker * hstu_partial_width(a) : NULL;
        if (partial) zero_row(partial, hstu_partial_width(a));
        for (int64_t task = worker; task < tasks; task += workers) {
            Head head = head_at(a, task);
            if (head.mask.length) backward_head(b, head, scores, partial);
        }
    }
    zero_rows(b->dq, hstu_used_rows(a), a->rows, a->heads * a->attn_dim);
    zero_rows(b->dk, hstu_used_rows(a), a->rows, a->heads * a->attn_dim);
    zero_rows(b->dv, hstu_used_rows(a), a->rows, a->heads * a->hidden_dim);
}

DEFINE_KERNEL(hstu_forward, hstu_forward)
DEFINE_KERNEL(hstu_backward, hstu_backward)
