#include "evaluate.h"
#include <fusegrad/ops.h>
#include <fusegrad/tape.h>

// Users are ranked in groups, small enough that a group's scores stay under 256 MB in f32.
enum { MAX_GROUP = 512, MAX_SCORES = 1 << 26 };

typedef struct {
    int64_t users;
    int64_t begins[MAX_GROUP], ends[MAX_GROUP];        // of the whole histories
    int64_t starts[MAX_GROUP], offsets[MAX_GROUP + 1]; // of the windows that the model sees
    int64_t last_rows[MAX_GROUP];
} Group;

static void add_user(Group *group, Span history, int max_len) {
    Span window = fg_newest(history, max_len);
    int64_t n = group->users++;
    group->begins[n] = history.begin;
    group->ends[n] = history.end;
    group->starts[n] = window.begin;
    group->offsets[n + 1] = group->offsets[n] + window.end - window.begin;
    group->last_rows[n] = group->offsets[n + 1] - 1;
}

static void rank_group(const Evaluation *e, const Group *group, fg_tensor items, fg_metrics *sums) {
    fg_context *fg = e->fg;
    fg_scope scope = fg_scope_open(fg);
    fg_shape users = fg_shape1(group->users);
    fg_batch batch =
        fg_windows(e->events, fg_integers(fg, users, group->starts),
                   fg_offsets(fg, group->users, group->offsets), group->offsets[group->users]);
    fg_tensor encodings = fg_embedding(e->model.encode(e->model.state, &batch),
                                       fg_integers(fg, users, group->last_rows));
    fg_tensor on_device =
        fg_ranks(encodings, items, e->events, fg_integers(fg, users, group->begins),
                 fg_integers(fg, users, group->ends));
    int64_t ranks[MAX_GROUP] = {0};
    fg_read(on_device, FG_I64, ranks);
    for (int64_t n = 0; n < group->users; n++) {
        if (ranks[n] < 0) fg_fail(fg, "evaluation: the model's scores hold NaN");
        fg_count_rank(sums, ranks[n]);
    }
    fg_scope_close(scope);
}

fg_metrics fg_evaluate(const Evaluation *e, HeldOut held_out) {
    if (!e->model.encode || !e->model.item_vectors) {
        fg_fail(e->fg, "evaluation: the model needs encode and item_vectors");
        return (fg_metrics){0};
    }
    uint64_t random_state = fg_random_state(e->fg);
    fg_scope scope = fg_scope_open(e->fg);
    fg_inference(e->fg);
    fg_tensor items = e->model.item_vectors(e->model.state);
    fg_metrics sums = {0};
    Group group = {0};
    for (int64_t user = 0; user < e->data->users && !fg_error(e->fg); user++) {
        Span history = fg_history_before(e->data, user, held_out);
        if (history.begin < history.end) add_user(&group, history, e->max_len);
        bool full = group.users == MAX_GROUP || (group.users + 1) * e->data->items > MAX_SCORES;
        if (group.users == 0 || (!full && user + 1 < e->data->users)) continue;
        rank_group(e, &group, items, &sums);
        group.users = 0;
    }
    fg_scope_close(scope);
    fg_set_random_state(e->fg, random_state);
    return fg_error(e->fg) ? (fg_metrics){0} : fg_average_metrics(sums);
}
