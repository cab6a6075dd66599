#include "report.h"
#include "presets.h"
#include "reading.h"
#include <inttypes.h>

static const double MANY_REPEATS = 0.1;

static const char *model_name(const Report *r) {
    return r->settings.name ? r->settings.name : "model";
}

void print_warnings(const Report *r) {
    fg_metrics test = r->results.model, markov = r->results.baselines.markov;
    bool filtered = !r->settings.training.keep_seen;
    fprintf(stderr, "tested  epoch %d, on %" PRId64 " events of %" PRId64 " users\n", r->epoch,
            test.targets, test.users);
    if (test.users < r->data->users)
        fprintf(stderr, "note: %" PRId64 " users were not tested, having %s\n",
                r->data->users - test.users,
                r->settings.training.split == FG_SPLIT_TIME
                    ? "one event only, or none after the cut"
                    : "fewer than two events");
    if (filtered && test.repeats > 0) {
        bool many = (double)test.repeats >= MANY_REPEATS * (double)test.targets;
        fprintf(stderr,
                "%s: %" PRId64 " test events (%.1f%%) repeat an earlier item, and count as misses; "
                "--seen keep ranks those too\n",
                many ? "warning" : "note", test.repeats,
                100 * (double)test.repeats / (double)test.targets);
    }
    if (test.ndcg < markov.ndcg)
        fprintf(stderr,
                "warning: the model loses to Markov, with NDCG@10 %.4f against %.4f: it may need "
                "more epochs or more data\n",
                test.ndcg, markov.ndcg);
}

void print_table(const Report *r) {
    fg_metrics model = r->results.model, markov = r->results.baselines.markov,
               popularity = r->results.baselines.popularity;
    printf("%-12s %11s %11s %11s\n", "", model_name(r), "markov", "popularity");
    for (int i = 0; i < FG_CUTOFFS; i++)
        printf("HR@%-9d %11.4f %11.4f %11.4f\n", model.at[i].k, model.at[i].hr, markov.at[i].hr,
               popularity.at[i].hr);
    for (int i = 1; i < FG_CUTOFFS; i++) // NDCG@1 is HR@1
        printf("NDCG@%-7d %11.4f %11.4f %11.4f\n", model.at[i].k, model.at[i].ndcg,
               markov.at[i].ndcg, popularity.at[i].ndcg);
    printf("%-12s %11.4f %11.4f %11.4f\n", "MRR", model.mrr, markov.mrr, popularity.mrr);
    printf("%-12s %11.4f\n", "coverage@10", model.coverage);
}

static json_t *metrics_as_json(fg_metrics m) {
    json_t *object = json_object();
    char key[32];
    for (int i = 0; i < FG_CUTOFFS; i++) {
        snprintf(key, sizeof key, "hr@%d", m.at[i].k);
        json_object_set_new(object, key, json_real(m.at[i].hr));
        snprintf(key, sizeof key, "ndcg@%d", m.at[i].k);
        json_object_set_new(object, key, json_real(m.at[i].ndcg));
    }
    json_object_set_new(object, "mrr", json_real(m.mrr));
    return object;
}

json_t *report_as_json(const Report *r) {
    fg_metrics test = r->results.model;
    json_t *object =
        json_pack("{s:s, s:s, s:s, s:s, s:s, s:i, s:I, s:I, s:I}", "model", model_name(r), "split",
                  split_name(r->settings.training.split), "seen",
                  r->settings.training.keep_seen ? "keep" : "filter", "device",
                  fg_device_name(r->fg), "dtype", fg_dtype_name(fg_config_of(r->fg).dtype),
                  "chosen_epoch", r->epoch, "tested_users", (json_int_t)test.users, "tested_events",
                  (json_int_t)test.targets, "repeats", (json_int_t)test.repeats);
    json_object_update_new(object, data_as_json(r->data));
    json_object_update_new(object, metrics_as_json(test));
    json_object_set_new(object, "coverage@10", json_real(test.coverage));
    json_object_set_new(object, "popularity", metrics_as_json(r->results.baselines.popularity));
    json_object_set_new(object, "markov", metrics_as_json(r->results.baselines.markov));
    return object;
}
