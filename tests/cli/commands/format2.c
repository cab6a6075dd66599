// Runs of format 2. Release 0.2.0 wrote the folders, and gave every number here. Both have features
// and actions, and the next-item model has five kinds of layer and a repeat head.
#include "tests/cli/support/shell.h"
#include <jansson.h>

static const struct {
    const char *folder, *best;
    double score, next_loss;
} runs[] = {{"next", "café", -0.2305795, 2.84967852}, {"rank", "bread", 0.5026089, 0.683767498}};

static json_t *report_of(const char *words, const char *folder) {
    char arguments[128];
    snprintf(arguments, sizeof arguments, "%s %s --device cpu", words, folder);
    return json_loads(output_of(arguments), 0, NULL);
}

START_TEST(they_give_the_lists_that_they_gave_and_resume) {
    static const char copy[] = "```sh\ncp -R '" FUSEGRAD_TESTS "/train/format2/.' .\n```\n";
    run_shell_blocks(copy);
    for (int i = 0; i < 2; i++) {
        json_t *lists =
            report_of("recommend --data events.csv --user ann --format json", runs[i].folder);
        json_t *resumed =
            report_of("train events.csv --resume --epochs 3 --json --out", runs[i].folder);
        const char *best = "";
        double score = 0;
        json_unpack(lists, "{s:[{s:[{s:s, s:f}]}]}", "lists", "items", "item", &best, "score",
                    &score);
        ck_assert_str_eq(best, runs[i].best);
        ck_assert_double_eq_tol(score, runs[i].score, 1e-5);
        ck_assert_double_eq_tol(json_real_value(json_object_get(resumed, "loss")),
                                runs[i].next_loss, 1e-4);
        json_decref(lists);
        json_decref(resumed);
    }
}

void cli_commands_format2_tests(Tests *tests) {
    add_on_cpu(tests, they_give_the_lists_that_they_gave_and_resume);
}
