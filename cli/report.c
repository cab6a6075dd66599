#include "report.h"
#include "cli.h"
#include <inttypes.h>

static json_t *metrics_as_json(fg_metrics m) {
    return json_pack("{s:f, s:f, s:f}", "hr@10", m.hr, "ndcg@10", m.ndcg, "mrr", m.mrr);
}

static json_t *report_as_json(const Report *r) {
    json_t *object = json_pack(
        "{s:s, s:s, s:s, s:s, s:I, s:I, s:I, s:I}", "model", r->model, "split", r->split, "device",
        fg_device_name(r->fg), "dtype", fg_dtype_name(fg_config_of(r->fg).dtype), "users",
        (json_int_t)r->data->users, "items", (json_int_t)r->data->items, "events",
        (json_int_t)r->data->events, "tested_users", (json_int_t)r->test.users);
    json_object_update_new(object, metrics_as_json(r->test));
    json_object_set_new(object, "popularity", metrics_as_json(r->baselines.popularity));
    json_object_set_new(object, "markov", metrics_as_json(r->baselines.markov));
    json_object_set_new(object, "loss", json_real(r->progress.loss));
    json_object_set_new(object, "epoch_s", json_real(r->progress.epoch_seconds));
    json_object_set_new(object, "steps_per_epoch", json_integer(r->progress.steps_per_epoch));
    json_object_set_new(object, "chosen_epoch", json_integer(r->progress.chosen_epoch));
    json_object_set_new(object, "peak_mib",
                        json_real((double)fg_memory_use(r->fg).peak / (1 << 20)));
    return object;
}

static void print_row(const char *name, fg_metrics m) {
    printf("%-12s %8.4f %8.4f %8.4f\n", name, m.hr, m.ndcg, m.mrr);
}

void print_report(const Report *r, bool json) {
    fprintf(stderr, "tested epoch %d on %" PRId64 " users; an epoch took %.3g s\n",
            r->progress.chosen_epoch, r->test.users, r->progress.epoch_seconds);
    if (r->test.users < r->data->users)
        fprintf(stderr, "note: %" PRId64 " users have one event only, and were not tested\n",
                r->data->users - r->test.users);
    if (r->test.repeats > 0)
        fprintf(stderr,
                "note: %" PRId64 " test events repeat an earlier item, and count as misses\n",
                r->test.repeats);
    if (json) {
        print_json(report_as_json(r));
        return;
    }
    printf("%-12s %8s %8s %8s\n", "", "HR@10", "NDCG@10", "MRR");
    print_row(r->model, r->test);
    print_row("markov", r->baselines.markov);
    print_row("popularity", r->baselines.popularity);
}
