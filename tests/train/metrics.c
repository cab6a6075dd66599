#include "tests/support.h"

enum { USERS = 60, ITEMS = 25, LONGEST = 9 };

static fg_data random_data(uint64_t state) {
    int64_t *starts = test_memory(USERS + 1, sizeof *starts);
    int64_t *items = test_memory((int64_t)USERS * LONGEST, sizeof *items);
    for (int user = 0; user < USERS; user++) {
        starts[user + 1] = starts[user] + pick(&state, 0, LONGEST);
        for (int64_t event = starts[user]; event < starts[user + 1]; event++)
            items[event] = pick(&state, 0, pick(&state, 0, ITEMS - 1));
    }
    return (fg_data){USERS, ITEMS, starts[USERS], starts, items};
}

// By brute force: scores[i][j] is item j's after a history that ends in item i.
static fg_metrics metrics_of(const fg_data *data, double scores[ITEMS][ITEMS]) {
    fg_metrics m = {0};
    for (int user = 0; user < USERS; user++) {
        const int64_t *first = data->event_items + data->user_starts[user];
        int64_t before = data->user_starts[user + 1] - data->user_starts[user] - 1, rank = 0;
        if (before < 1) continue;
        bool seen[ITEMS] = {0};
        for (int64_t i = 0; i < before; i++) seen[first[i]] = true;
        const double *row = scores[first[before - 1]];
        for (int item = 0; item < ITEMS; item++)
            rank += !seen[item] && row[item] >= row[first[before]];
        m.users++;
        m.repeats += seen[first[before]];
        if (seen[first[before]]) continue;
        m.hr += rank <= 10;
        m.ndcg += rank <= 10 ? 1 / log2((double)rank + 1) : 0;
        m.mrr += 1 / (double)rank;
    }
    return m;
}

static void expect_metrics(fg_metrics got, fg_metrics sums) {
    ck_assert(got.users == sums.users && got.repeats == sums.repeats);
    ck_assert_double_eq_tol(got.hr * (double)got.users, sums.hr, 1e-9);
    ck_assert_double_eq_tol(got.ndcg * (double)got.users, sums.ndcg, 1e-9);
    ck_assert_double_eq_tol(got.mrr * (double)got.users, sums.mrr, 1e-9);
}

START_TEST(baselines_equal_brute_force) {
    for (uint64_t seed = 0; seed < 20; seed++) {
        fg_data data = random_data(seed);
        fg_split_kind split = seed % 2 ? FG_SPLIT_LAST : FG_SPLIT_VALID;
        double popularity[ITEMS][ITEMS] = {0}, markov[ITEMS][ITEMS] = {0};
        for (int user = 0; user < USERS; user++) {
            int64_t begin = data.user_starts[user],
                    end = data.user_starts[user + 1] - (seed % 2 ? 1 : 2);
            for (int64_t event = begin; event < end; event++) {
                int64_t item = data.event_items[event];
                for (int i = 0; i < ITEMS; i++) markov[i][item]++, popularity[i][item]++;
                if (event > begin) markov[data.event_items[event - 1]][item] += 1e6;
            }
        }
        fg_baselines got = fg_test_baselines(open_backend(CPU_F32), &data, split);
        expect_metrics(got.popularity, metrics_of(&data, popularity));
        expect_metrics(got.markov, metrics_of(&data, markov));
    }
}

// A model that is only a table of scores.
typedef struct {
    fg_tensor scores, identity;
} Table;

static fg_tensor encode(void *table, const fg_batch *batch) {
    return fg_embedding(((const Table *)table)->scores, batch->items);
}

static fg_tensor item_vectors(void *table) {
    return ((const Table *)table)->identity;
}

static fg_tensor loss(void *table, const fg_batch *batch) {
    return fg_cross_entropy(encode(table, batch), batch->targets);
}

static fg_metrics test_table(fg_context *fg, const fg_data *data, double scores[ITEMS][ITEMS]) {
    double identity[ITEMS][ITEMS] = {0};
    for (int i = 0; i < ITEMS; i++) identity[i][i] = 1;
    fg_shape square = fg_shape2(ITEMS, ITEMS);
    fg_parameters *set = fg_parameters_new(fg);
    Table table = {fg_parameter(set, "scores", square, (fg_init){0}),
                   tensor_of(fg, square, &identity[0][0])};
    fg_write(table.scores, FG_F64, scores);
    fg_model model = {&table, set, loss, encode, item_vectors};
    return fg_test(fg_trainer_new(model, data, (fg_train_options){.max_len = 2}));
}

// The histories are longer than the model's window, and all of each is left out of the ranking.
START_TEST(a_models_ranks_equal_brute_force) {
    fg_data data = random_data(99);
    double scores[ITEMS][ITEMS];
    uint64_t state = 1;
    for (int i = 0; i < ITEMS * ITEMS; i++)
        scores[i / ITEMS][i % ITEMS] = (double)pick(&state, -9, 9);
    expect_metrics(test_table(open_backend(_i), &data, scores), metrics_of(&data, scores));
}

START_TEST(ties_are_misses_and_nan_is_an_error) {
    fg_context *fg = open_backend(_i);
    fg_data data = random_data(5);
    double scores[ITEMS][ITEMS] = {0};
    fg_metrics tied = test_table(fg, &data, scores);
    ck_assert(tied.users > 0 && tied.hr == 0 && tied.ndcg == 0);
    scores[0][3] = NAN;
    test_table(fg, &data, scores);
    expect_error(fg, "scores hold NaN");
}

void train_metrics_tests(Tests *tests) {
    add_on_cpu(tests, baselines_equal_brute_force);
    add_on_backends(tests, a_models_ranks_equal_brute_force);
    add_on_backends(tests, ties_are_misses_and_nan_is_an_error);
}
