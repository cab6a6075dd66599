#include "evaluate.h"
#include "checks.h"
#include "metrics.h"
#include <math.h>
#include <stdlib.h>

typedef struct {
    const Scorer *scorer;
    bool keep_seen, met_nan;
    fg_metrics sums;
    bool *covered; // [items], or NULL
    Array scores;
} Ranking;

static void mark_covered(Ranking *r, int64_t count, fg_tensor on_device) {
    const float *scores = fg_read_scores(on_device, &r->scores);
    for (int64_t n = 0, items = r->scorer->items; scores && n < count; n++) {
        Scored best[2 * TOP];
        for (int64_t i = fg_best_items(scores + n * items, items, TOP, best); i-- > 0;)
            r->covered[best[i].item] = true;
    }
}

static void rank_group(void *ranking, const Span *histories, int64_t count, fg_tensor scores) {
    Ranking *r = ranking;
    fg_context *fg = r->scorer->fg;
    int64_t begins[MAX_GROUP], ends[MAX_GROUP], ranks[MAX_GROUP] = {0};
    for (int64_t n = 0; n < count; n++) {
        begins[n] = r->keep_seen ? histories[n].end : histories[n].begin;
        ends[n] = histories[n].end;
    }
    fg_read(fg_ranks(scores, r->scorer->events, fg_integers(fg, fg_shape1(count), begins),
                     fg_integers(fg, fg_shape1(count), ends)),
            FG_I64, ranks);
    for (int64_t n = 0; n < count; n++) {
        r->met_nan |= ranks[n] < 0;
        if (ranks[n] > 0) fg_count_rank(&r->sums, ranks[n]);
    }
    if (r->covered) mark_covered(r, count, scores);
}

static fg_metrics rank_targets(Ranking *r, const Targets *targets) {
    fg_score_histories(r->scorer, targets->histories, targets->count, rank_group, r);
    return fg_average_metrics(r->sums, targets);
}

fg_metrics fg_validate(const Scorer *scorer, const Split *split) {
    Ranking r = {scorer, split->keep_seen};
    fg_metrics metrics = rank_targets(&r, &split->validation);
    if (r.met_nan) metrics.ndcg = NAN;
    return metrics;
}

fg_metrics fg_test_split(const Scorer *scorer, const Split *split) {
    Ranking r = {scorer, split->keep_seen,
                 .covered = fg_temporary(scorer->fg, scorer->items, sizeof(bool))};
    if (!r.covered) return (fg_metrics){0};
    fg_metrics metrics = rank_targets(&r, &split->test);
    int64_t covered = 0;
    for (int64_t item = 0; item < scorer->items; item++) covered += r.covered[item];
    metrics.coverage = (double)covered / (double)scorer->items;
    if (r.met_nan) fg_fail(scorer->fg, "evaluation: the model's scores hold NaN");
    free(r.covered);
    free(r.scores.data);
    return fg_error(scorer->fg) ? (fg_metrics){0} : metrics;
}

fg_metrics fg_test_model(fg_model model, const fg_data *data, fg_train_options options) {
    fg_context *fg = fg_parameters_context(model.parameters);
    fg_settle_training(fg, &options);
    Split split = fg_split_data(fg, data, options);
    if (fg_error(fg)) return (fg_metrics){0};
    fg_scope scope = fg_scope_open(fg);
    Scorer scorer = {fg, model, fg_upload_events(fg, data), data->items, options.max_len};
    fg_metrics metrics = fg_test_split(&scorer, &split);
    fg_scope_close(scope);
    return metrics;
}
